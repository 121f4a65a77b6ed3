//! Which of a checkpoint's tensors make each of Diptych's weights.

use diptych_artifact::{EncoderConfig, WeightSpec};

use super::checkpoint::Checkpoint;

pub(super) const WORD_TABLE: &str = "embeddings.word_embeddings.weight";

/// One weight: the checkpoint's tensors `sources`, each of `source_shape`, stacked on the first axis.
pub struct Mapping {
    name: String,
    /// The tensors' names.
    pub sources: Vec<String>,
    /// The shape of each.
    pub source_shape: Vec<usize>,
}

impl Mapping {
    /// The weight's own name and shape.
    pub fn spec(&self) -> WeightSpec {
        let mut shape = self.source_shape.clone();
        shape[0] *= self.sources.len();
        WeightSpec::new(&self.name, shape)
    }
}

/// How transformers names the members of one layer.
struct LayerNames {
    stem: &'static str,
    query_key_value: [&'static str; 3],
    attention_output: &'static str,
    attention_norm: &'static str,
    expand: &'static str,
    contract: &'static str,
    output_norm: &'static str,
}

const BERT_LAYER: LayerNames = LayerNames {
    stem: "encoder.layer",
    query_key_value: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    expand: "intermediate.dense",
    contract: "output.dense",
    output_norm: "output.LayerNorm",
};

const DISTILBERT_LAYER: LayerNames = LayerNames {
    stem: "transformer.layer",
    query_key_value: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    expand: "ffn.lin1",
    contract: "ffn.lin2",
    output_norm: "output_layer_norm",
};

/// What a task's model put before the encoder's names, such as `bert.`. A checkpoint that holds no
/// encoder, or several, gets its family's usual prefix.
pub(super) fn prefix(checkpoint: &Checkpoint, family: &str) -> String {
    let prefixes: Vec<_> =
        checkpoint.names().filter_map(|name| name.strip_suffix(WORD_TABLE)).collect();
    match prefixes[..] {
        [only] => only.to_owned(),
        _ if checkpoint.names().any(|name| name.starts_with("embeddings.")) => String::new(),
        _ => usual_prefix(family),
    }
}

/// What transformers' task models put before the encoder's names.
pub fn usual_prefix(family: &str) -> String {
    format!("{}.", family.trim_start_matches("xlm-"))
}

/// The encoder's weights, in the order in which the network declares them.
pub fn encoder(config: &EncoderConfig, prefix: &str) -> Vec<Mapping> {
    let (width, hidden, inner) =
        (config.embedding_size, config.hidden_size, config.intermediate_size);
    let mut weights = Weights { prefix: prefix.to_owned(), mappings: Vec::new() };
    for (name, source, rows) in [
        ("embeddings.word", "embeddings.word_embeddings", config.vocab_size),
        ("embeddings.position", "embeddings.position_embeddings", config.position_table_size),
        ("embeddings.type", "embeddings.token_type_embeddings", config.type_vocab_size),
        ("embeddings.task", "embeddings.task_type_embeddings", config.task_vocab_size),
    ] {
        if rows > 0 {
            weights.push(name, &[source], "weight", &[rows, width]);
        }
    }
    weights.layer("embeddings.norm", &["embeddings.LayerNorm"], &[width]);
    if width != hidden {
        weights.layer("embeddings.projection", &["embeddings_project"], &[hidden, width]);
    }

    let names = if config.family == "distilbert" { DISTILBERT_LAYER } else { BERT_LAYER };
    let members: [(&str, &[&str], &[usize]); 6] = [
        ("attention.qkv", &names.query_key_value, &[hidden, hidden]),
        ("attention.output", &[names.attention_output], &[hidden, hidden]),
        ("attention.norm", &[names.attention_norm], &[hidden]),
        ("feed_forward.expand", &[names.expand], &[inner, hidden]),
        ("feed_forward.contract", &[names.contract], &[hidden, inner]),
        ("feed_forward.norm", &[names.output_norm], &[hidden]),
    ];
    for index in 0..config.num_layers {
        weights.prefix = format!("{prefix}{}.{index}.", names.stem);
        for (member, sources, shape) in members {
            weights.layer(&format!("layers.{index}.{member}"), sources, shape);
        }
    }

    if config.has_pooler {
        weights.prefix = prefix.to_owned();
        weights.layer("pooler", &["pooler.dense"], &[hidden, hidden]);
    }
    weights.mappings
}

#[derive(Default)]
pub(super) struct Weights {
    prefix: String,
    pub mappings: Vec<Mapping>,
}

impl Weights {
    /// A dense layer or a norm: a weight of `shape`, and a bias for its first axis.
    pub fn layer(&mut self, name: &str, sources: &[&str], shape: &[usize]) {
        self.push(name, sources, "weight", shape);
        self.push(name, sources, "bias", &shape[..1]);
    }

    pub fn push(&mut self, name: &str, sources: &[&str], suffix: &str, shape: &[usize]) {
        self.mappings.push(Mapping {
            name: format!("{name}.{suffix}"),
            sources: sources.iter().map(|stem| format!("{}{stem}.{suffix}", self.prefix)).collect(),
            source_shape: shape.to_vec(),
        });
    }
}

//! The BERT family, written once for every engine (Devlin et al. 2019).
//!
//! T = tokens in the batch, S = sequences, H = hidden width, F = feed-forward width.

use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, Pooling, layout};
use diptych_ops::{Dense, Lookup, Norm, Ops, Schema, Table};

use crate::{Backbone, BackboneSpec, Feature, Features};

/// An encoder's layers. It names the weights; an engine holds them.
#[derive(Clone, Debug)]
pub struct Network {
    config: EncoderConfig,
    tables: Vec<(Table, Lookup)>,
    embedding_norm: Norm,
    projection: Option<Dense>,
    blocks: Vec<Block>,
    pooler: Option<Dense>,
}

#[derive(Clone, Debug)]
struct Block {
    qkv: Dense,
    attention_output: Dense,
    attention_norm: Norm,
    expand: Dense,
    contract: Dense,
    output_norm: Norm,
}

impl Network {
    /// Declares the encoder's weights in `schema`.
    pub fn new(config: &EncoderConfig, schema: &mut Schema) -> Self {
        let (width, hidden) = (config.embedding_size, config.hidden_size);
        let tables = [
            ("embeddings.word", config.vocab_size, Lookup::Word),
            ("embeddings.position", config.position_table_size, Lookup::Position),
            ("embeddings.type", config.type_vocab_size, Lookup::Type),
            ("embeddings.task", config.task_vocab_size, Lookup::Row(0)),
        ];
        Self {
            config: config.clone(),
            tables: tables
                .into_iter()
                .filter(|&(_, rows, _)| rows > 0)
                .map(|(name, rows, lookup)| (schema.table(name, rows, width), lookup))
                .collect(),
            embedding_norm: schema.norm("embeddings.norm", width, config.norm_epsilon),
            projection: (width != hidden)
                .then(|| schema.dense("embeddings.projection", width, hidden)),
            blocks: (0..config.num_layers)
                .map(|index| Block::declare(config, index, schema))
                .collect(),
            pooler: config.has_pooler.then(|| schema.dense("pooler", hidden, hidden)),
        }
    }

    /// The configuration that the network was declared with.
    pub fn config(&self) -> &EncoderConfig {
        &self.config
    }

    /// The last layer's output, `[T, H]`. `earlier_layer` receives each of the others' in turn.
    pub fn sequence_output<O: Ops>(
        &self,
        ops: &mut O,
        mut earlier_layer: impl FnMut(O::Tensor),
    ) -> O::Tensor {
        self.layers(
            ops,
            |index, input| {
                if index > 0 {
                    earlier_layer(input)
                }
            },
            false,
        )
    }

    /// The first row of each sequence's last layer, `[S, H]`. That layer skips the other rows.
    pub fn first_tokens<O: Ops>(&self, ops: &mut O) -> O::Tensor {
        self.layers(ops, |_, _| {}, true)
    }

    /// `pooled_output`, `[S, H]`, if the checkpoint has a pooler.
    pub fn pooled_output<O: Ops>(
        &self,
        ops: &mut O,
        sequence_output: &O::Tensor,
    ) -> Option<O::Tensor> {
        let first = ops.pool(sequence_output, Pooling::First);
        self.pooler_output(ops, &first)
    }

    /// The same, from the first tokens.
    pub fn pooler_output<O: Ops>(&self, ops: &mut O, first: &O::Tensor) -> Option<O::Tensor> {
        Some(ops.dense(first, self.pooler.as_ref()?, Activation::Tanh))
    }

    /// `default`, `[S, H]`, unless the configuration names a pooler that it lacks.
    pub fn default_output<O: Ops>(
        &self,
        ops: &mut O,
        sequence_output: &O::Tensor,
    ) -> Option<O::Tensor> {
        match self.config.default_output {
            DefaultOutput::PooledOutput => self.pooled_output(ops, sequence_output),
            DefaultOutput::SequenceOutput { pooling, normalize } => {
                let pooled = ops.pool(sequence_output, pooling);
                Some(if normalize { ops.l2_normalize(pooled) } else { pooled })
            }
        }
    }

    /// `spent` receives each layer's index and input.
    fn layers<O: Ops>(
        &self,
        ops: &mut O,
        mut spent: impl FnMut(usize, O::Tensor),
        first_only: bool,
    ) -> O::Tensor {
        let mut x = self.embed(ops);
        for (index, block) in self.blocks.iter().enumerate() {
            let first_only = first_only && index + 1 == self.blocks.len();
            let output = ops.recomputable(|ops| block.forward(ops, &x, &self.config, first_only));
            spent(index, std::mem::replace(&mut x, output));
        }
        x
    }

    fn embed<O: Ops>(&self, ops: &mut O) -> O::Tensor {
        let x = ops.embed(&self.tables);
        let x = ops.norm(x, &self.embedding_norm);
        let x = ops.dropout(&x, self.config.hidden_dropout);
        match &self.projection {
            Some(projection) => ops.dense(&x, projection, Activation::Identity),
            None => x,
        }
    }
}

impl Backbone for Network {
    const KIND: &'static str = layout::ENCODER;
    type Config = EncoderConfig;

    fn declare(config: &EncoderConfig, schema: &mut Schema) -> Result<Self, String> {
        config.validate().map(|()| Self::new(config, schema))
    }

    fn spec(&self) -> BackboneSpec {
        let config = &self.config;
        let mut features = Feature::ALL.to_vec();
        features.retain(|&feature| feature != Feature::PooledOutput || config.has_pooler);
        BackboneSpec {
            type_count: config.type_vocab_size,
            dropout: config.hidden_dropout,
            // The family's own layers, so that transformers can load a head that Diptych trains.
            classifier_activation: config.classifier_activation(),
            masked_lm: (config.masked_lm_activation(), config.norm_epsilon),
            first_position: config.first_position,
            ..BackboneSpec::new(
                &self.tables[0].0,
                config.hidden_size,
                config.max_seq_length(),
                &features,
            )
        }
    }

    fn forward<O: Ops>(&self, ops: &mut O, wanted: &[Feature]) -> Features<O::Tensor> {
        let wants = |feature| wanted.contains(&feature);
        let default_is_pooled = self.config.default_output == DefaultOutput::PooledOutput;
        let first_only =
            !wants(Feature::SequenceOutput) && (default_is_pooled || !wants(Feature::Default));
        let mut features = Vec::new();
        let keep_embeddings = |index, input| {
            if index == 0 && wants(Feature::EmbeddingOutput) {
                features.push((Feature::EmbeddingOutput, input));
            }
        };
        let last = self.layers(ops, keep_embeddings, first_only);
        let (first, sequence) =
            if first_only { (last, None) } else { (ops.pool(&last, Pooling::First), Some(last)) };
        for feature in
            [Feature::PooledOutput, Feature::Default].into_iter().filter(|&feature| wants(feature))
        {
            let tensor = match &sequence {
                Some(sequence) if feature == Feature::Default => self.default_output(ops, sequence),
                _ => self.pooler_output(ops, &first),
            };
            features.extend(tensor.map(|tensor| (feature, tensor)));
        }
        features.push((Feature::FirstToken, first));
        features
            .into_iter()
            .chain(sequence.map(|sequence| (Feature::SequenceOutput, sequence)))
            .collect()
    }
}

impl Block {
    fn declare(config: &EncoderConfig, index: usize, schema: &mut Schema) -> Self {
        let (hidden, inner, epsilon) =
            (config.hidden_size, config.intermediate_size, config.norm_epsilon);
        let name = |part: &str| format!("layers.{index}.{part}");
        Self {
            qkv: schema.dense(name("attention.qkv"), hidden, 3 * hidden),
            attention_output: schema.dense(name("attention.output"), hidden, hidden),
            attention_norm: schema.norm(name("attention.norm"), hidden, epsilon),
            expand: schema.dense(name("feed_forward.expand"), hidden, inner),
            contract: schema.dense(name("feed_forward.contract"), inner, hidden),
            output_norm: schema.norm(name("feed_forward.norm"), hidden, epsilon),
        }
    }

    /// One post-norm block (Vaswani et al. 2017, section 3.1). With `first_only`, T becomes S after attention.
    fn forward<O: Ops>(
        &self,
        ops: &mut O,
        x: &O::Tensor,
        config: &EncoderConfig,
        first_only: bool,
    ) -> O::Tensor {
        let dropout = config.hidden_dropout;
        let qkv = ops.dense(x, &self.qkv, Activation::Identity); // [T, 3H]
        let context = ops.self_attention(&qkv, config.num_heads, config.attention_dropout); // [T, H]
        let first = first_only.then(|| [&context, x].map(|rows| ops.pool(rows, Pooling::First)));
        let [context, x] = first.as_ref().map_or([&context, x], <[_; 2]>::each_ref);
        let x =
            ops.dense_add_norm(context, &self.attention_output, dropout, x, &self.attention_norm);

        let inner = ops.dense(&x, &self.expand, config.activation); // [T, F]
        ops.dense_add_norm(&inner, &self.contract, dropout, &x, &self.output_norm) // [T, H]
    }
}

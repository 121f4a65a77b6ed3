//! `config.json`.

use diptych_artifact::{
    Activation, EncoderConfig, SequenceHeadConfig, SequenceOutput, WeightSource,
};
use diptych_ops::Layer;
use serde_json::{Map, Value, json};

use super::extend;
use crate::error::Result;
use crate::head::{Kind, NamedHead};
use crate::model::Model;

pub(super) fn describe(
    model: &Model,
    encoder: &EncoderConfig,
    class: &str,
    head: Option<&NamedHead>,
) -> Result<Value> {
    let (task, settings) = match head.map(|head| (head, &head.kind)) {
        None => ("Model", json!({})),
        Some((_, Kind::Span(..))) => ("ForQuestionAnswering", json!({})),
        Some((_, Kind::Sequence(_, config))) => ("ForSequenceClassification", sequence(config)),
        Some((head, Kind::Token(_, config))) => {
            ("ForTokenClassification", tags(head, &config.labels)?)
        }
        Some((_, Kind::MaskedLm(..))) => ("ForMaskedLM", json!({})),
    };
    let ids = model.files.config.special_ids;
    let mut json = json!({
        "architectures": [format!("{class}{task}")],
        "model_type": encoder.family,
        "dtype": "float32",
        "vocab_size": encoder.vocab_size,
        "max_position_embeddings": encoder.position_table_size,
        // RoBERTa's positions count on from this id.
        "pad_token_id": encoder.first_position.checked_sub(1).map_or(json!(ids.padding), Value::from),
        "tie_word_embeddings": true,
    });
    if encoder.first_position > 0 {
        extend(
            &mut json,
            json!({"bos_token_id": ids.start_of_sequence, "eos_token_id": ids.end_of_segment}),
        );
    }
    extend(&mut json, layers(encoder));
    extend(&mut json, settings);
    Ok(json)
}

fn layers(encoder: &EncoderConfig) -> Value {
    let activation = match encoder.activation {
        Activation::Identity => "linear",
        Activation::GeluErf => "gelu",
        Activation::GeluTanh => "gelu_pytorch_tanh",
        Activation::Relu => "relu",
        Activation::Tanh => "tanh",
        _ => unreachable!("an unknown activation"),
    };
    let key = |bert, distilbert| if encoder.family == "distilbert" { distilbert } else { bert };
    let mut json = json!({
        key("hidden_size", "dim"): encoder.hidden_size,
        key("intermediate_size", "hidden_dim"): encoder.intermediate_size,
        key("num_hidden_layers", "n_layers"): encoder.num_layers,
        key("num_attention_heads", "n_heads"): encoder.num_heads,
        key("hidden_act", "activation"): activation,
        key("hidden_dropout_prob", "dropout"): shortest(encoder.hidden_dropout),
        key("attention_probs_dropout_prob", "attention_dropout"): shortest(encoder.attention_dropout),
    });
    if encoder.family != "distilbert" {
        json["type_vocab_size"] = encoder.type_vocab_size.into();
        json["layer_norm_eps"] = shortest(encoder.norm_epsilon);
    }
    if encoder.family == "electra" {
        json["embedding_size"] = encoder.embedding_size.into();
    }
    if encoder.task_vocab_size > 0 {
        extend(
            &mut json,
            json!({"use_task_id": true, "task_type_vocab_size": encoder.task_vocab_size}),
        );
    }
    json
}

fn sequence(config: &SequenceHeadConfig) -> Value {
    let (mut json, problem_type, activation) = match &config.output {
        SequenceOutput::Classes { labels: names, .. } => {
            (labels(names), Some("single_label_classification"), "linear.Identity")
        }
        SequenceOutput::Score => (labels(&["score".into()]), Some("regression"), "linear.Identity"),
        // transformers' pipeline takes the sigmoid of a lone logit unless it is told of a regression.
        SequenceOutput::Relevance { labels: [_, yes], .. } => {
            (labels(std::slice::from_ref(yes)), None, "activation.Sigmoid")
        }
    };
    json["problem_type"] = problem_type.into();
    if config.pairs == Some(true) {
        json["sentence_transformers"] =
            json!({"activation_fn": format!("torch.nn.modules.{activation}")});
    }
    json
}

fn tags(head: &NamedHead, names: &[String]) -> Result<Value> {
    let mut json = labels(names);
    if let Some(Layer::Table(table)) = head.layers.last() {
        log::warn!(
            "transformers has no CRF, so it will choose each tag alone and some will differ from Diptych's; \
             config.json has the CRF's table as crf_transitions"
        );
        let weight = table.weight();
        let values = head.part.weights()?.read(&weight.name, &weight.shape)?;
        let row = |row: &[f32]| Value::from_iter(row.iter().copied().map(shortest));
        json["crf_transitions"] = values.chunks(table.width).map(row).collect();
    }
    Ok(json)
}

fn labels(names: &[String]) -> Value {
    let numbered = || names.iter().enumerate();
    json!({
        "id2label": Map::from_iter(numbered().map(|(id, name)| (id.to_string(), json!(name)))),
        "label2id": Map::from_iter(numbered().map(|(id, name)| (name.clone(), json!(id)))),
    })
}

/// 0.1 rather than 0.10000000149011612.
fn shortest(value: f32) -> Value {
    diptych_artifact::config_value(&value).unwrap_or_default()
}

//! `config.json`.

use std::path::Path;

use diptych_artifact::{
    ScoreActivation, SequenceHeadConfig, SequenceOutput, WeightSource, config_value,
};
use diptych_families::{Family, torch_modules};
use diptych_ops::Layer;
use serde_json::{Map, Value, json};

use super::json::{extend, save_json};
use crate::error::Result;
use crate::head::{Kind, NamedHead};
use crate::model::Model;

/// `keys` are the family's own, which describe the encoder.
pub(super) fn write(
    model: &Model,
    family: &Family,
    keys: Value,
    head: Option<&NamedHead>,
    out: &Path,
) -> Result<()> {
    let (task, settings) = of_head(head)?;
    let (encoder, ids) = (model.config(), model.files.config.special_ids);
    // These come first in every family's file. A family's own key of the same name replaces the value.
    let mut json = json!({
        "architectures": [format!("{}{task}", family.class)],
        "model_type": family.model_type,
        "dtype": "float32",
        "vocab_size": encoder.vocab_size,
        "max_position_embeddings": encoder.position_table_size,
        "pad_token_id": ids.padding,
        "tie_word_embeddings": true,
    });
    for &[start, end] in family.boundary_id_keys {
        extend(&mut json, json!({start: ids.start_of_sequence, end: ids.end_of_segment}));
    }
    extend(&mut json, keys);
    extend(&mut json, settings);
    save_json(&out.join("config.json"), &json)
}

/// What follows the family's name in the model's class, and the keys that describe its `head`.
pub(super) fn of_head(head: Option<&NamedHead>) -> Result<(&'static str, Value)> {
    Ok(match head.map(|head| (head, &head.kind)) {
        None => ("Model", json!({})),
        Some((_, Kind::Span(..))) => ("ForQuestionAnswering", json!({})),
        Some((_, Kind::Sequence(_, config))) => ("ForSequenceClassification", sequence(config)),
        Some((head, Kind::Token(_, config))) => {
            ("ForTokenClassification", tags(head, &config.labels)?)
        }
        Some((_, Kind::MaskedLm(..))) => ("ForMaskedLM", json!({})),
    })
}

fn sequence(config: &SequenceHeadConfig) -> Value {
    let (mut json, problem_type, activation) = match (&config.output, config.score_activation()) {
        (SequenceOutput::Classes { labels: names, .. }, _) => {
            (labels(names), Some("single_label_classification"), None)
        }
        (SequenceOutput::MultiLabel { labels: names, thresholds }, _) => {
            let mut json = labels(names);
            if !thresholds.is_empty() {
                log::info!(
                    "transformers gives each label's probability; their tuned thresholds are in config.json"
                );
                json["thresholds"] = config_value(thresholds).expect("numbers are plain data");
            }
            (json, Some("multi_label_classification"), Some(ScoreActivation::Sigmoid))
        }
        (SequenceOutput::Score, None) => (labels(&["score".into()]), Some("regression"), None),
        // transformers' pipeline takes the sigmoid of a lone logit unless it is told of a regression.
        (SequenceOutput::Score, activation) => (labels(&["LABEL_0".into()]), None, activation),
        (SequenceOutput::Relevance { labels: [_, yes], .. }, _) => {
            (labels(std::slice::from_ref(yes)), None, Some(ScoreActivation::Sigmoid))
        }
    };
    json["problem_type"] = problem_type.into();
    if config.pairs == Some(true) {
        json["sentence_transformers"] =
            json!({"activation_fn": torch_modules::score_activation_path(activation)});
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
        let rows = Vec::from_iter(values.chunks(table.width));
        json["crf_transitions"] = config_value(&rows).expect("numbers are plain data");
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

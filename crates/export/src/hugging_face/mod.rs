//! A checkpoint that transformers loads with `from_pretrained`.

mod config;
mod pooling;
mod tokenizer;
mod weights;

use std::path::Path;

use diptych_artifact::layout::MASKED_LM;
use diptych_artifact::{Activation, AtomicFile, EncoderConfig, SequenceInput};
use diptych_hub::ModelFolder;
use diptych_hub::transformers_names::FAMILIES;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::head::{Kind, NamedHead};
use crate::model::Model;

const OTHER_FORMAT: &str =
    "export it with --format saved-model, or leave the head out with --no-head";

/// The head to export when the user names none. A masked LM beside a task's head is left over from pre-training.
pub(crate) fn usual_head(folder: &ModelFolder) -> Result<Vec<String>> {
    let (mut names, masked_lms) = (folder.head_names(), folder.heads_of_kind(MASKED_LM)?);
    if names.len() > masked_lms.len() && !masked_lms.is_empty() {
        log::info!(
            "left out the masked-LM head, since transformers takes one head; --head chooses another"
        );
        names.retain(|name| !masked_lms.contains(name));
    }
    Ok(names)
}

pub(crate) fn write(model: &Model, out: &Path) -> Result<()> {
    let head = match &model.heads[..] {
        [] => None,
        [head] => Some(head),
        several => {
            let names = Vec::from_iter(several.iter().map(|head| head.name.as_str())).join(", ");
            let problem = format!(
                "a transformers checkpoint has one head, and this model has several: {names}"
            );
            return Err(Error::unsupported(
                problem,
                "export each to a folder of its own, with --head NAME",
            ));
        }
    };
    let (encoder, class) = architecture(model.config())?;
    match head {
        Some(head) => check_head(head, &encoder, class)?,
        None if !encoder.has_pooler
            && !["distilbert", "electra"].contains(&encoder.family.as_str()) =>
        {
            log::warn!(
                "the model has no pooler: load it with add_pooling_layer=False, or transformers will make a random one"
            )
        }
        None => {}
    }
    save_json(&out.join("config.json"), &config::describe(model, &encoder, class, head)?)?;
    weights::write(model, &encoder, head, out)?;
    tokenizer::write(model, out)?;
    if head.is_none_or(NamedHead::is_masked_lm) {
        pooling::write(model, out)?;
    }
    Ok(())
}

/// The encoder under the name of a family that computes it in transformers, and how that family's classes begin.
fn architecture(config: &EncoderConfig) -> Result<(EncoderConfig, &'static str)> {
    let mut config = config.clone();
    if config.embedding_size != config.hidden_size && config.family == "bert" {
        log::warn!(
            "transformers' BERT cannot project its embeddings, so this is an ELECTRA model there, \
             which computes the same layers and has no pooler"
        );
        config.family = "electra".into();
    }
    let is = |families: &[&str]| families.contains(&config.family.as_str());
    let fits = (config.first_position > 0) == is(&["roberta", "xlm-roberta"])
        && (config.type_vocab_size == 0) == is(&["distilbert"])
        && (config.norm_epsilon == 1e-12 || !is(&["distilbert"]))
        && (config.task_vocab_size == 0 || is(&["ernie"]))
        && (config.embedding_size == config.hidden_size || is(&["electra"]));
    match FAMILIES.iter().find(|(family, _)| *family == config.family) {
        Some(&(_, class)) if fits => Ok((config, class)),
        _ => {
            let problem =
                format!("transformers has no {:?} model with this encoder's layers", config.family);
            Err(Error::unsupported(problem, "export it with --format saved-model"))
        }
    }
}

/// transformers fixes for each family what Diptych records in each head.
fn check_head(head: &NamedHead, encoder: &EncoderConfig, class: &str) -> Result<()> {
    let (found, needed) = match &head.kind {
        Kind::Sequence(_, config) => {
            let activation = match config.input {
                SequenceInput::PooledOutput => Activation::Tanh,
                SequenceInput::FirstToken { activation } => activation,
            };
            (format!("{activation:?}"), format!("{:?}", encoder.classifier_activation()))
        }
        Kind::MaskedLm(_, config) => {
            let describe =
                |activation, epsilon| format!("{activation:?} and the epsilon {epsilon:e}");
            (
                describe(config.activation, config.norm_epsilon),
                describe(encoder.masked_lm_activation(), encoder.norm_epsilon),
            )
        }
        Kind::Span(..) | Kind::Token(..) => return Ok(()),
    };
    if found == needed {
        return Ok(());
    }
    let problem =
        format!("its head {:?} has {found}, where transformers' {class} has {needed}", head.name);
    Err(Error::unsupported(problem, OTHER_FORMAT))
}

fn save_json(path: &Path, json: &Value) -> Result<()> {
    Ok(AtomicFile::save(path, format!("{json:#}\n").as_bytes())?)
}

/// Adds the members of the object `more` to the object `json`.
fn extend(json: &mut Value, more: Value) {
    if let (Value::Object(members), Value::Object(more)) = (json, more) {
        members.extend(more);
    }
}

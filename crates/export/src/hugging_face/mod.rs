//! A checkpoint that transformers loads with `from_pretrained`, or an adapter that PEFT does.

mod adapter;
mod config;
mod json;
mod sentence_transformers;
mod tokenizer;
mod weights;

use std::path::Path;

use diptych_artifact::layout::MASKED_LM;
use diptych_artifact::{Activation, EncoderConfig, Part, SequenceInput};
use diptych_families::{FAMILIES, Family};
use diptych_hub::ModelFolder;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::head::{Kind, NamedHead};
use crate::model::Model;

/// The head to export when the user names none. A masked LM beside a task's head is left over from pre-training.
pub(crate) fn usual_head(folder: &ModelFolder) -> Result<Vec<String>> {
    let (mut names, masked_lms) = (folder.head_names(), folder.heads_of_kind(MASKED_LM)?);
    if names.len() > masked_lms.len() && !masked_lms.is_empty() {
        log::info!(
            "left out the masked-LM head, since transformers takes one head; --head (`Exporter::heads` in Rust) chooses another"
        );
        names.retain(|name| !masked_lms.contains(name));
    }
    Ok(names)
}

pub(crate) fn write(model: &Model, out: &Path) -> Result<()> {
    let (head, (family, keys)) = (only_head(model)?, architecture(model.config())?);
    match head {
        Some(head) => check_head(head, model.config(), family)?,
        None if family.has_pooler && !model.config().has_pooler => {
            log::warn!(
                "the model has no pooler: load it with add_pooling_layer=False, or transformers will make a random one"
            )
        }
        None => {}
    }
    config::write(model, family, keys, head, out)?;
    weights::write(model, family, head, out)?;
    write_text_modules(model, head, out)
}

/// Writes the `adapter` that has been merged into `model`, if it keeps one.
pub(crate) fn write_adapter(model: &Model, adapter: Option<&Part>, out: &Path) -> Result<()> {
    let adapter = adapter.ok_or_else(|| {
        let remedy = "train it with --lora-rank and all its layers, or export the whole model with --format hf";
        Error::unsupported("it has no LoRA adapter", remedy)
    })?;
    let (head, (family, _)) = (only_head(model)?, architecture(model.config())?);
    head.iter().try_for_each(|head| check_head(head, model.config(), family))?;
    adapter::write(model, adapter, family, head, out)?;
    write_text_modules(model, head, out)
}

/// The tokenizer, and sentence-transformers' modules where they apply.
fn write_text_modules(model: &Model, head: Option<&NamedHead>, out: &Path) -> Result<()> {
    tokenizer::write(model, out)?;
    if head.is_none_or(NamedHead::is_masked_lm) {
        sentence_transformers::write(model, out)?;
    } else {
        sentence_transformers::warn_if_left_out(model);
    }
    Ok(())
}

fn only_head(model: &Model) -> Result<Option<&NamedHead>> {
    match &model.heads[..] {
        [] => Ok(None),
        [head] => Ok(Some(head)),
        several => {
            let names = Vec::from_iter(several.iter().map(|head| head.name.as_str())).join(", ");
            let problem = format!(
                "a transformers checkpoint has one head, and this model has several: {names}"
            );
            Err(Error::unsupported(
                problem,
                "export each to a folder of its own, with --head NAME (`Exporter::heads` in Rust)",
            ))
        }
    }
}

/// A family that computes this encoder in transformers, and the keys of `config.json` that describe it.
fn architecture(config: &EncoderConfig) -> Result<(&'static Family, Value)> {
    let describe = |family: &'static Family| Some((family, family.write_config(config)?));
    let substitute = |family: &'static Family| {
        let substitution = family.substitutes_for.filter(|it| it.model_type == config.family)?;
        describe(family).inspect(|_| log::warn!("{}", substitution.warning))
    };
    let own = diptych_families::find(&config.family).and_then(describe);
    own.or_else(|| FAMILIES.iter().find_map(substitute)).ok_or_else(|| {
        let problem =
            format!("transformers has no {:?} model with this encoder's layers", config.family);
        Error::unsupported(
            problem,
            "export it with --format saved-model (`Format::SavedModel` in Rust)",
        )
    })
}

/// Refuses a head that transformers lacks for the family, or whose layers differ from those that it has.
fn check_head(head: &NamedHead, encoder: &EncoderConfig, family: &Family) -> Result<()> {
    let (name, class) = (&head.name, family.class);
    let remedy = "export it with --format saved-model, or leave the head out with --no-head \
        (`Format::SavedModel` or `Exporter::heads` in Rust)";
    let (found, needed) = match &head.kind {
        Kind::Span(..) if !family.has_span_class => {
            let problem = format!(
                "its head {name:?} answers questions, and transformers has no {class}ForQuestionAnswering"
            );
            return Err(Error::unsupported(problem, remedy));
        }
        Kind::Sequence(_, config) => {
            let describe = |input| match input {
                SequenceInput::PooledOutput => format!("{:?}", Activation::Tanh),
                SequenceInput::FirstToken { activation } => format!("{activation:?}"),
                SequenceInput::PredictionHead { pooling } => {
                    format!("a prediction head after {pooling:?} pooling")
                }
            };
            (describe(config.input), describe(family.sequence_input(encoder)))
        }
        Kind::MaskedLm(_, config) => {
            let describe =
                |activation, epsilon| format!("{activation:?} and the epsilon {epsilon:e}");
            (
                describe(config.activation, config.norm_epsilon),
                describe(family.masked_lm_activation(encoder), encoder.norm_epsilon),
            )
        }
        Kind::Span(..) | Kind::Token(..) => return Ok(()),
    };
    if found == needed {
        return Ok(());
    }
    let problem =
        format!("its head {name:?} has {found}, where transformers' {class} has {needed}");
    Err(Error::unsupported(problem, remedy))
}

//! The settings that decide how a tokenizer's ids become a model's inputs.

use diptych_artifact::preprocessor::Truncator;
use diptych_families::{Algorithm, Tokenizer as Class};
use serde_json::{Value, json};

use super::error::Result;
use super::source::{Source, TOKENIZER_CONFIG};

const INPUT_NAMES: &str = "model_input_names";
const TYPE_IDS: &str = "token_type_ids";

/// Arguments of a call that are followed elsewhere, or that change no result.
const KNOWN_ARGUMENTS: [&str; 10] = [
    "max_length",
    "truncation",
    "split_special_tokens",
    "return_token_type_ids",
    "padding",
    "pad_to_multiple_of",
    "return_tensors",
    "return_offsets_mapping",
    "stride",
    "verbose",
];

/// Whether the network gets the type ids that the tokenizer of this `class` makes. Otherwise it takes them to be 0.
pub(super) fn passes_type_ids(
    source: &mut Source,
    class: Option<Class>,
    model_config: &Value,
) -> bool {
    let network = diptych_families::of_config_json(model_config)
        .and_then(|family| family.read_config(model_config));
    // For a network without type embeddings they make no difference, so the fingerprint does not depend on this.
    let is_distilled = model_config.is_null()
        && class
            .is_some_and(|class| class.algorithm == Algorithm::WordPiece && !class.gives_type_ids);
    if is_distilled || network.is_ok_and(|config| config.type_vocab_size == 0) {
        return true;
    } else if model_config["type_vocab_size"] == 1 {
        // Some RoBERTa networks were trained with a BERT tokenizer; they have no row for type id 1.
        return false;
    }
    let stated = source.argument("return_token_type_ids").as_bool().or(has_input(source, TYPE_IDS));
    let version = model_config["transformers_version"].as_str();
    let had_type_ids = match class {
        None => version.is_some_and(|version| version.starts_with("4.")),
        // The first ALBERT checkpoints are older than that key.
        Some(class) => {
            matches!(class.algorithm, Algorithm::Unigram(_))
                && !class.gives_type_ids
                && version.is_none_or(|version| version.starts_with("4."))
        }
    };
    // sentence-transformers gives an embedder no pairs.
    let is_embedder =
        source.module.is_object() && source.module["transformer_task"] != "sequence-classification";
    if stated.is_none() && had_type_ids && !is_embedder {
        source.warnings.push(format!(
            "the tokenizer has no {INPUT_NAMES}, so both texts of a pair get type 0, as in transformers 5; \
             earlier versions, which saved the model, gave the second type 1: for that, list {TYPE_IDS} under \
             {INPUT_NAMES} in {TOKENIZER_CONFIG}"
        ));
    }
    stated.unwrap_or(class.is_some_and(|class| class.gives_type_ids))
}

/// How a pair shares a row, and whether a text that is too long loses its start.
pub(super) fn truncation(source: &mut Source) -> Result<(Truncator, bool)> {
    let truncator = match source.argument("truncation") {
        rule if rule == "only_second" => Truncator::Waterfall,
        rule if [Value::Null, json!(true), json!("longest_first")].contains(rule) => {
            Truncator::LongestFirst
        }
        rule => {
            source.warnings.push(format!(
                "truncation = {rule} in processing_kwargs is not applied: a long row is cut as with \"longest_first\""
            ));
            Truncator::LongestFirst
        }
    };
    Ok((truncator, is_left(source, "truncation")?))
}

/// Warns of the settings that Diptych does not follow.
pub(super) fn warn(source: &mut Source) -> Result<()> {
    const ALONE: &str =
        "each text gets the result that transformers gives it alone, and not in a padded batch";
    let mut warnings = Vec::new();
    if is_left(source, "padding")? {
        warnings.push(format!("padding_side = \"left\" is not applied: {ALONE}"));
    }
    if has_input(source, "attention_mask") == Some(false) {
        warnings.push(format!(
            "{INPUT_NAMES} has no attention_mask, but Diptych never attends to padding: {ALONE}"
        ));
    }
    if !source.settings["auto_map"].is_null() {
        warnings.push(
            "the tokenizer's auto_map names code of its own, which Diptych does not run".into(),
        );
    }
    let usual =
        json!({"add_special_tokens": true, "return_attention_mask": true, "padding_side": "right"});
    for group in ["text", "common"] {
        for (key, value) in
            source.module["processing_kwargs"][group].as_object().into_iter().flatten()
        {
            if !KNOWN_ARGUMENTS.contains(&key.as_str()) && !value.is_null() && usual[key] != *value
            {
                warnings.push(format!(
                    "processing_kwargs.{group}.{key} = {value} is not applied, so results may differ from those of \
                     sentence-transformers"
                ));
            }
        }
    }
    source.warnings.append(&mut warnings);
    Ok(())
}

/// Whether `model_input_names` lists `input`, if the settings have that key.
fn has_input(source: &Source, input: &str) -> Option<bool> {
    source.settings[INPUT_NAMES].as_array().map(|names| names.iter().any(|name| name == input))
}

/// Whether the `step`, which is truncation or padding, works on the left. `tokenizer.json` gives the default.
fn is_left(source: &Source, step: &str) -> Result<bool> {
    let key = format!("{step}_side");
    match &source.settings[&key] {
        Value::Null => Ok(source.tokenizer[step]["direction"] == "Left"),
        side if side == "left" || side == "right" => Ok(side == "left"),
        side => {
            Err(source
                .invalid(TOKENIZER_CONFIG, format!("{key} is {side}, not \"left\" or \"right\"")))
        }
    }
}

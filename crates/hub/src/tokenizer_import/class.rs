//! Which of transformers' tokenizer classes a checkpoint has.

use diptych_families::{Algorithm, FAMILIES, Tokenizer as Class, UnigramClass};
use serde_json::Value;

use super::error::Result;
use super::sentencepiece::file_name;
use super::source::{Source, TOKENIZER, TOKENIZER_CONFIG};
use super::vocabulary::{VOCAB_JSON, VOCAB_TXT};

/// The tokenizer of checkpoints that were converted from PaddleNLP.
const PADDLE_CLASS: &str = "ErnieTokenizer";

/// What a checkpoint's settings say of its class.
enum Stated {
    Class(Class),
    Generic,
    Nothing,
}

/// The class that transformers' `AutoTokenizer` would pick, or failing that the one that the files suggest.
///
/// It is `None` for the generic class, which runs `tokenizer.json` as it is.
pub(super) fn choose(source: &mut Source, model_config: &Value) -> Result<Option<Class>> {
    if name(source, model_config) == Some(PADDLE_CLASS) {
        source.warnings.push(format!(
            "tokenizer_class = {PADDLE_CLASS:?} is read as BERT's tokenizer, where transformers, which has no such \
             class, runs {TOKENIZER} as it is and passes no type ids"
        ));
    }
    Ok(Some(match stated(source, model_config)? {
        Stated::Class(class) => class,
        Stated::Generic => return Ok(None),
        Stated::Nothing if source.tokenizer["normalizer"]["type"] == "BertNormalizer" => {
            Class::BERT
        }
        Stated::Nothing if source.tokenizer.is_object() => return Ok(None),
        Stated::Nothing if source.has(VOCAB_JSON) => Class::ROBERTA,
        Stated::Nothing if source.has(VOCAB_TXT) => Class::BERT,
        Stated::Nothing => of_sentencepiece_file(source, model_config)?.unwrap_or(Class::BERT),
    }))
}

/// The SentencePiece files that an import may read, given the other files and the settings in `source`.
pub(super) fn sentencepiece_files(source: &Source, model_config: &Value) -> Vec<&'static str> {
    use UnigramClass::{Albert, DebertaV2, XlmRoberta};
    match stated(source, model_config) {
        _ if source.has(TOKENIZER) => Vec::new(),
        Ok(Stated::Class(Class { algorithm: Algorithm::Unigram(class), .. })) => {
            vec![file_name(class)]
        }
        Ok(Stated::Nothing)
            if model_config.is_null() && !source.has(VOCAB_JSON) && !source.has(VOCAB_TXT) =>
        {
            [Albert, DebertaV2, XlmRoberta].map(file_name).into()
        }
        _ => Vec::new(),
    }
}

fn name<'a>(source: &'a Source, model_config: &'a Value) -> Option<&'a str> {
    source.settings["tokenizer_class"].as_str().or(model_config["tokenizer_class"].as_str())
}

fn stated(source: &Source, model_config: &Value) -> Result<Stated> {
    let family = model_config["model_type"].as_str().and_then(diptych_families::find);
    let usual = family.map(|family| family.tokenizer);
    if usual.is_some_and(|class| class.algorithm == Algorithm::AsSaved) {
        return Ok(Stated::Generic);
    }
    match name(source, model_config).map(|name| name.trim_end_matches("Fast")) {
        Some("PreTrainedTokenizer" | "TokenizersBackend") => Ok(Stated::Generic),
        Some(name) => FAMILIES
            .iter()
            .find(|family| name.strip_suffix("Tokenizer") == Some(family.class))
            .map(|family| Stated::Class(family.tokenizer))
            .ok_or_else(|| source.unsupported(format!("tokenizer_class = {name:?}"))),
        None => Ok(usual.map_or(Stated::Nothing, Stated::Class)),
    }
}

/// The class of a folder that has a SentencePiece file and no model. Two of the file names belong to one class each.
fn of_sentencepiece_file(source: &Source, model_config: &Value) -> Result<Option<Class>> {
    let has = |class| source.has(file_name(class));
    if !model_config["model_type"].is_null() {
        // Models of other families, such as T5, use the same names for files that they apply differently.
        Ok(None)
    } else if has(UnigramClass::Albert) {
        Ok(Some(Class::ALBERT))
    } else if has(UnigramClass::DebertaV2) {
        Ok(Some(Class::DEBERTA_V2))
    } else if has(UnigramClass::XlmRoberta) {
        let file = file_name(UnigramClass::XlmRoberta);
        Err(source.unsupported_unless(
            format!("{file} without a tokenizer_class"),
            format!(
                "XLM-R and CamemBERT number its pieces differently, so set tokenizer_class in {TOKENIZER_CONFIG} to \
                 \"XLMRobertaTokenizer\" or \"CamembertTokenizer\""
            ),
        ))
    } else {
        Ok(None)
    }
}

//! Reads a vocabulary from `tokenizer.json` or from the older files that it replaced.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::Result;
use super::source::{Source, TOKENIZER};

pub(crate) const VOCAB_TXT: &str = "vocab.txt";
pub(super) const VOCAB_JSON: &str = "vocab.json";
pub(super) const MERGES_TXT: &str = "merges.txt";

pub(super) type Vocabulary = HashMap<String, u32>;

/// The WordPiece vocabulary. In `vocab.txt` a token's id is its line number.
pub(super) fn word_pieces(source: &mut Source) -> Result<Vocabulary> {
    if source.tokenizer.is_object() {
        return take_from_model(source, "vocab", "WordPiece");
    }
    let text =
        source.text(VOCAB_TXT)?.ok_or_else(|| source.missing("tokenizer.json or vocab.txt"))?;
    Ok(tokens(&text).zip(0..).collect())
}

/// The tokens of a file that has one on each line.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = String> {
    lines(text).map(|line| match line.trim_ascii_end() {
        "" => line.to_owned(),
        trimmed => trimmed.to_owned(),
    })
}

/// The byte-pair vocabulary, and its merges by priority.
pub(super) fn byte_pairs(source: &mut Source) -> Result<(Vocabulary, Vec<(String, String)>)> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Merge {
        Line(String),
        Pair(String, String),
    }

    let (vocabulary, merges, merges_file): (_, Vec<Merge>, _) = if source.tokenizer.is_object() {
        (
            take_from_model(source, "vocab", "BPE")?,
            take_from_model(source, "merges", "BPE")?,
            TOKENIZER,
        )
    } else {
        let (Some(vocabulary), Some(merges)) = (source.text(VOCAB_JSON)?, source.text(MERGES_TXT)?)
        else {
            return Err(source.missing("tokenizer.json, or vocab.json with merges.txt"));
        };
        let vocabulary =
            serde_json::from_str(&vocabulary).map_err(|cause| source.invalid(VOCAB_JSON, cause))?;
        let merges: Vec<_> = lines(&merges)
            .map(str::trim_ascii)
            .filter(|line| !line.is_empty() && !line.starts_with("#version"))
            .map(|line| Merge::Line(line.into()))
            .collect();
        // Without merges every word would fall into bytes, and the model would still run.
        if merges.is_empty() {
            return Err(source.invalid(MERGES_TXT, "it lists no merges"));
        }
        (vocabulary, merges, MERGES_TXT)
    };
    let pair = |merge| match merge {
        Merge::Pair(left, right) => Ok((left, right)),
        Merge::Line(line) => match line.split_once(' ') {
            Some((left, right)) => Ok((left.into(), right.into())),
            None => {
                Err(source.invalid(merges_file, format!("the merge {line:?} is not two tokens")))
            }
        },
    };
    Ok((vocabulary, merges.into_iter().map(pair).collect::<Result<_>>()?))
}

/// The pieces of the Unigram model in `tokenizer.json` and their scores, by id.
pub(super) fn scored_pieces(source: &mut Source) -> Result<Vec<(String, f64)>> {
    take_from_model(source, "vocab", "Unigram")
}

/// The vocabulary as a JSON object in order of id.
pub(super) fn to_json(vocabulary: &Vocabulary) -> Value {
    let mut entries: Vec<_> = vocabulary.iter().map(|(token, &id)| (id, token)).collect();
    entries.sort_unstable();
    entries.into_iter().map(|(id, token)| (token.clone(), id)).collect()
}

/// The lines of a file, but for blank ones at its end. Unicode's other line breaks can be tokens, so only a line feed
/// ends one, or a carriage return in a file that has none.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim_ascii_end();
    let end = if text.contains('\n') { '\n' } else { '\r' };
    text.split_terminator(end).map(|line| line.strip_suffix('\r').unwrap_or(line))
}

fn take_from_model<T: DeserializeOwned>(
    source: &mut Source,
    key: &str,
    expected_type: &str,
) -> Result<T> {
    if let Some(found) =
        source.tokenizer["model"]["type"].as_str().filter(|&found| found != expected_type)
    {
        let reason = format!("the model is {found}, but the tokenizer class uses {expected_type}");
        return Err(source.invalid(TOKENIZER, reason));
    }
    let value =
        source.tokenizer.pointer_mut(&format!("/model/{key}")).map(Value::take).unwrap_or_default();
    serde_json::from_value(value)
        .map_err(|cause| source.invalid(TOKENIZER, format!("model.{key}: {cause}")))
}

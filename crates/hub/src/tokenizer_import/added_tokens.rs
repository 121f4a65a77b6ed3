//! Tokens that are matched whole, before the text is cut into words.

use std::collections::BTreeMap;

use diptych_families::{Algorithm, UnigramClass};
use serde::Serialize;
use serde_json::{Value, json};

use super::error::Result;
use super::pipeline::Pipeline;
use super::roles::ROLES;
use super::sentencepiece::CAMEMBERT_PLACEHOLDERS;
use super::source::{ADDED_TOKENS, Source, TOKENIZER, TOKENIZER_CONFIG, token_content};

/// An entry of `added_tokens` in `tokenizer.json`.
#[derive(Serialize)]
pub(super) struct AddedToken {
    pub id: u32,
    pub content: String,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    normalized: bool,
    special: bool,
}

impl AddedToken {
    fn new(id: u32, content: &str, options: &Value, has_role: bool) -> Self {
        let special = has_role || options["special"] == true;
        Self {
            id,
            content: content.into(),
            single_word: options["single_word"] == true,
            lstrip: options["lstrip"] == true,
            rstrip: options["rstrip"] == true,
            normalized: options["normalized"].as_bool().unwrap_or(!special),
            special,
        }
    }
}

/// The added tokens in order of id, gathered from the same files as transformers uses.
pub(super) fn collect(
    source: &Source,
    pipeline: &Pipeline,
    model_config: &Value,
) -> Result<Vec<AddedToken>> {
    let roles = Vec::from_iter(pipeline.special_names.matched.iter().map(String::as_str));
    let extras = extra_special_tokens(&source.settings);
    let is_special = |content: &str| {
        roles.contains(&content) || extras.iter().any(|(extra, _)| *extra == content)
    };

    let has_row =
        |id: u32| model_config["vocab_size"].as_u64().is_none_or(|rows| u64::from(id) < rows);
    // transformers appends a placeholder that CamemBERT's published vocabulary lacks, and then saves it with that id.
    let is_stray_placeholder = |content: &str, id| {
        CAMEMBERT_PLACEHOLDERS.contains(&content)
            && pipeline.vocabulary.get(content).map_or(!has_row(id), |&own| own != id)
    };

    let mut tokens = BTreeMap::new();
    for (file, id, token) in numbered_tokens(source, pipeline)? {
        let (Some(id), Some(content)) =
            (id.and_then(|id| u32::try_from(id).ok()), token_content(&token))
        else {
            return Err(source
                .invalid(file, format!("the added token {token} lacks a valid id or content")));
        };
        if is_stray_placeholder(content, id) {
            continue;
        }
        tokens.insert(id, AddedToken::new(id, content, &token, is_special(content)));
    }

    let described = |content| {
        let mut settings = source.settings.as_object().into_iter().flatten();
        settings
            .find(|(key, token)| key.ends_with("_token") && token["content"] == content)
            .map(|(_, token)| token)
    };
    let spaced = json!({"lstrip": true});
    let spaced_mask = pipeline
        .class
        .filter(|class| class.mask_takes_space)
        .and(pipeline.special_names.mask.as_deref());
    let role_tokens = roles.iter().map(|&content| {
        let usual = if spaced_mask == Some(content) { &spaced } else { &Value::Null };
        (content, described(content).unwrap_or(usual))
    });
    // DeBERTa's SentencePiece file has no mask, and its word table has spare rows for such tokens.
    let appends_roles = pipeline
        .class
        .is_some_and(|class| class.algorithm == Algorithm::Unigram(UnigramClass::DebertaV2));
    for (content, options) in role_tokens.chain(extras.iter().copied()) {
        if tokens.values().any(|token| token.content == content) {
            continue;
        }
        let id = match pipeline.vocabulary.get(content) {
            Some(&id) => id,
            None => {
                let last = pipeline.vocabulary.values().chain(tokens.keys()).max();
                let id = last.map_or(0, |id| id.saturating_add(1));
                // transformers would give a role this id even if the network has no row for it. It stays empty instead.
                if roles.contains(&content) && !(appends_roles && has_row(id))
                    || is_stray_placeholder(content, id)
                {
                    continue;
                }
                id
            }
        };
        tokens.insert(id, AddedToken::new(id, content, options, true));
    }

    Ok(tokens.into_values().filter(|token| !token.content.is_empty()).collect())
}

/// Leaves out the special `tokens` if the settings keep them as text. Those that the vocabulary lacks must stay to
/// keep their ids, and the result says whether any has.
pub(super) fn leave_out_split(
    source: &Source,
    pipeline: &Pipeline,
    tokens: &mut Vec<AddedToken>,
) -> Result<bool> {
    const KEY: &str = "split_special_tokens";
    if source.argument(KEY).as_bool().or(source.flag(KEY)?) != Some(true) {
        return Ok(false);
    }
    tokens.retain(|token| !token.special || !pipeline.vocabulary.contains_key(&token.content));
    Ok(tokens.iter().any(|token| token.special))
}

/// The tokens that are listed with ids, and the file that lists each. A later entry replaces an earlier one.
fn numbered_tokens(
    source: &Source,
    pipeline: &Pipeline,
) -> Result<Vec<(&'static str, Option<u64>, Value)>> {
    let mut tokens = Vec::new();
    let decoder = source.settings["added_tokens_decoder"].as_object();
    if decoder.is_none() {
        let listed = source.object(ADDED_TOKENS)?.unwrap_or_default();
        tokens.extend(
            listed.into_iter().map(|(content, id)| (ADDED_TOKENS, id.as_u64(), content.into())),
        );
    }
    // A family's class builds its tokenizer anew, and then has only the tokens that its settings list.
    let is_kept = decoder.is_none() || pipeline.class.is_none();
    let listed =
        source.tokenizer["added_tokens"].as_array().filter(|_| is_kept).into_iter().flatten();
    tokens.extend(listed.map(|token| (TOKENIZER, token["id"].as_u64(), token.clone())));
    tokens.extend(
        decoder
            .into_iter()
            .flatten()
            .map(|(id, token)| (TOKENIZER_CONFIG, id.parse().ok(), token.clone())),
    );
    Ok(tokens)
}

/// The special tokens that have no role in packing, each with its options.
fn extra_special_tokens(settings: &Value) -> Vec<(&str, &Value)> {
    let lists = [&settings["extra_special_tokens"], &settings["additional_special_tokens"]];
    let listed = lists.into_iter().flat_map(|list| list.as_array().into_iter().flatten());
    let named =
        settings["extra_special_tokens"].as_object().into_iter().flat_map(|tokens| tokens.values());
    let boundaries = [&settings["bos_token"], &settings["eos_token"]];
    // Any other key that ends in `_token` names one too.
    let others = settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| key.ends_with("_token") && !ROLES.contains(&key.as_str()));
    boundaries
        .into_iter()
        .chain(others.map(|(_, token)| token))
        .chain(listed)
        .chain(named)
        .filter_map(|token| Some((token_content(token)?, token)))
        .collect()
}

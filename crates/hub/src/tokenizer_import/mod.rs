//! Turns the tokenizer files of a Hugging Face folder into a preprocessor.
//!
//! As in transformers, a known tokenizer class takes only its vocabulary from `tokenizer.json` and builds the rest from
//! `tokenizer_config.json`. We write the result in one canonical form, so the same tokenizer has the same bytes, and
//! the same fingerprint, whichever files it came from.

mod added_tokens;
mod class;
mod error;
mod lengths;
mod packing;
mod pipeline;
mod roles;
mod sentencepiece;
mod source;
#[cfg(test)]
mod tests;
mod unigram;
mod vocabulary;

use std::path::Path;

use diptych_artifact::preprocessor::{Dialect, PreprocessorConfig, PreprocessorFiles, SpecialIds};
use diptych_families::Algorithm;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use added_tokens::AddedToken;
use error::Result;
pub use error::TokenizerImportError;
pub(crate) use lengths::lengthened;
use pipeline::Pipeline;
use source::{LOWER_CASE, Source};
pub(crate) use vocabulary::VOCAB_TXT;

/// The files that an import reads, where they exist. [`sentencepiece_files`] may name more.
pub(crate) const FILES: &[&str] = &[
    source::TOKENIZER,
    source::TOKENIZER_CONFIG,
    source::SPECIAL_TOKENS_MAP,
    source::ADDED_TOKENS,
    vocabulary::VOCAB_TXT,
    vocabulary::VOCAB_JSON,
    vocabulary::MERGES_TXT,
];

/// Imports the tokenizer in `folder`, and gives any warnings about it.
///
/// `model_config` is the model's `config.json`, and `module` the settings of sentence-transformers' first module.
/// Either is null if there is none. `lower_case` overrides the tokenizer's settings.
pub(crate) fn import(
    folder: &Path,
    model_config: &Value,
    module: &Value,
    lower_case: Option<bool>,
) -> Result<(PreprocessorFiles, Vec<String>)> {
    let mut source = Source::read(folder, module)?;
    let (truncator, truncates_left) = packing::truncation(&mut source)?;
    packing::warn(&mut source)?;
    let mut pipeline = build_pipeline(&mut source, model_config, lower_case)?;
    if pipeline.layout.segment_type_ids {
        pipeline.layout.segment_type_ids =
            packing::passes_type_ids(&mut source, pipeline.class, model_config);
    }
    let mut added = added_tokens::collect(&source, &pipeline, model_config)?;
    let split_special_tokens = added_tokens::leave_out_split(&source, &pipeline, &mut added)?;
    let tokenizer_json = canonical_json(&pipeline, &added);
    let tokenizer = load_checked(&source, &tokenizer_json, &added)?;

    let id_of = |name: &Option<String>| i32::try_from(tokenizer.token_to_id(name.as_ref()?)?).ok();
    let names = &pipeline.special_names;
    // A vocabulary may have the unknown token twice, and only the model says which id it gives.
    let unigram_unknown = pipeline.class.and(pipeline.model["unk_id"].as_i64());
    let special_ids = SpecialIds {
        start_of_sequence: id_of(&names.start_of_sequence),
        end_of_segment: id_of(&names.end_of_segment),
        padding: id_of(&names.padding),
        mask: id_of(&names.mask),
        unknown: unigram_unknown.map(|id| id as i32).or(id_of(&names.unknown)),
    };
    let largest_id =
        pipeline.vocabulary.values().copied().chain(added.iter().map(|token| token.id)).max();
    let vocab_size = largest_id.filter(|&id| id < i32::MAX as u32).ok_or_else(|| {
        source.invalid("", "the vocabulary is empty, or has an id beyond 32 bits")
    })?;

    let max_seq_length = lengths::maximum(&source, model_config);
    let config = PreprocessorConfig {
        dialect: Dialect::HuggingFace,
        lower_case: pipeline.lower_case,
        vocab_size: vocab_size as usize + 1,
        special_ids,
        pair_layout: pipeline.layout,
        truncator,
        truncates_left,
        split_special_tokens,
        sentence_piece: None,
        default_seq_length: lengths::default(&source, max_seq_length),
        max_seq_length,
    };
    Ok((PreprocessorFiles { config, tokenizer_json }, source.warnings))
}

/// The SentencePiece files that [`import`] looks for, given those of the [`FILES`] that are in `folder`.
pub(crate) fn sentencepiece_files(
    folder: &Path,
    model_config: &Value,
    module: &Value,
) -> Vec<&'static str> {
    // Settings that cannot be read are the import's to report.
    let source = Source::read_settings(folder, module);
    source.map(|source| class::sentencepiece_files(&source, model_config)).unwrap_or_default()
}

/// Whether the tokenizer that was `imported` from `folder` came from a SentencePiece file.
pub(crate) fn is_from_sentencepiece(folder: &Path, imported: &PreprocessorFiles) -> bool {
    !Source::empty(folder).has(source::TOKENIZER)
        && serde_json::from_str::<Value>(&imported.tokenizer_json)
            .is_ok_and(|json| json["model"]["type"] == "Unigram")
}

/// The length that the tokenizer in `folder` cuts a row to, if its settings or those of the `module` give one.
pub(crate) fn cut_length(folder: &Path, module: &Value) -> Result<Option<usize>> {
    Ok(lengths::stated(&Source::read_settings(folder, module)?))
}

/// The lines of the WordPiece vocabulary `name` in `folder`.
pub(crate) fn tokens(folder: &Path, name: &str) -> Result<Vec<String>> {
    let source = Source::empty(folder);
    Ok(vocabulary::tokens(&source.text(name)?.ok_or_else(|| source.missing("its vocab.txt"))?)
        .collect())
}

/// Whether the tokenizer's settings in `folder` say that text is lower-cased.
pub(crate) fn stated_lower_case(folder: &Path) -> Result<Option<bool>> {
    Source::read_settings(folder, &Value::Null)?.flag(LOWER_CASE)
}

/// `lower_case` overrides the casing of a WordPiece tokenizer, and of sentence-transformers' module.
fn build_pipeline(
    source: &mut Source,
    model_config: &Value,
    lower_case: Option<bool>,
) -> Result<Pipeline> {
    pipeline::check_character_maps(source)?;
    let mut pipeline =
        match class::choose(source, model_config)?.map(|class| (class, class.algorithm)) {
            Some((class, Algorithm::WordPiece)) => pipeline::word_piece(source, class, lower_case),
            Some((class, Algorithm::ByteLevelBpe)) => pipeline::byte_level_bpe(source, class),
            Some((class, Algorithm::Unigram(variant))) => unigram::build(source, class, variant),
            Some((_, Algorithm::AsSaved)) | None => pipeline::as_saved(source, lower_case),
        }?;
    if source.module[LOWER_CASE] == true && lower_case != Some(false) && !pipeline.lower_case {
        pipeline.lower_case_first();
    }
    Ok(pipeline)
}

/// Truncation, padding and special tokens are the packer's work, so the stored tokenizer does none of them.
fn canonical_json(pipeline: &Pipeline, added: &[AddedToken]) -> String {
    json!({
        "version": "1.0",
        "truncation": null,
        "padding": null,
        "added_tokens": added,
        "normalizer": pipeline.normalizer,
        "pre_tokenizer": pipeline.pre_tokenizer,
        "post_processor": null,
        "decoder": null,
        "model": pipeline.model,
    })
    .to_string()
}

/// Loads what is about to be saved. `tokenizers` numbers added tokens by itself, so its ids must be checked.
fn load_checked(source: &Source, tokenizer_json: &str, added: &[AddedToken]) -> Result<Tokenizer> {
    let tokenizer = Tokenizer::from_bytes(tokenizer_json).map_err(|cause| {
        source.invalid("", format!("the tokenizer's files do not fit together: {cause}"))
    })?;
    match added.iter().find(|token| tokenizer.token_to_id(&token.content) != Some(token.id)) {
        None => Ok(tokenizer),
        Some(AddedToken { content, id, .. }) => Err(source.invalid(
            "",
            format!("the added token {content:?} has id {id}, which the vocabulary contradicts"),
        )),
    }
}

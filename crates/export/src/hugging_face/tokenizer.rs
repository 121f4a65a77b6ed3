//! `tokenizer.json` and the files beside it.

use std::path::Path;

use diptych_artifact::AtomicFile;
use diptych_artifact::preprocessor::{Dialect, PreprocessorConfig, TOKENIZER_FILE, Truncator};
use diptych_preprocessor::row_layout;
use serde_json::{Value, json};
use tokenizers::ModelWrapper;

use super::json::{extend, save_json};
use crate::characters;
use crate::error::Result;
use crate::head::{Kind, NamedHead};
use crate::model::Model;

pub(super) fn write(model: &Model, out: &Path) -> Result<()> {
    let config = &model.files.config;
    let mut tokenizer: Value = serde_json::from_str(&model.files.tokenizer_json)
        .expect("the tokenizer was loaded from it");
    let mut settings = settings(model, &tokenizer);
    tokenizer["post_processor"] = post_processor(model)?;
    tokenizer["decoder"] = decoder(&tokenizer);
    if let Some(difference) = imitate_dialect(config, &mut tokenizer) {
        log::warn!("the exported tokenizer differs from Diptych's: {difference}");
    }
    if let Some(lines) = model.vocabulary_lines() {
        AtomicFile::save(out.join("vocab.txt"), lines.as_bytes())?;
    }
    let ids = config.special_ids;
    let roles = [
        ("cls_token", ids.start_of_sequence),
        ("sep_token", ids.end_of_segment),
        ("pad_token", ids.padding),
        ("mask_token", ids.mask),
        ("unk_token", ids.unknown),
    ];
    // transformers matches each token that is named here in a text, so one that Diptych does not match is left out.
    let added = model.tokenizer.get_added_tokens_decoder();
    let names_all =
        config.dialect != Dialect::HuggingFace || settings["split_special_tokens"] == true;
    for (role, id) in roles {
        let id =
            id.filter(|&id| names_all || role == "pad_token" || added.contains_key(&(id as u32)));
        settings[role] = id.and_then(|id| model.preprocessor.id_to_token(id)).into();
    }
    warn_of_packing(model);
    AtomicFile::save(out.join(TOKENIZER_FILE), tokenizer.to_string().as_bytes())?;
    save_json(&out.join("tokenizer_config.json"), &settings)
}

/// Warns of the ways to pack a row that transformers' files cannot hold.
fn warn_of_packing(model: &Model) {
    let config = &model.files.config;
    let is_single = |head: &NamedHead| !matches!(&head.kind, Kind::Sequence(_, config) if config.pairs != Some(false));
    match config.truncator {
        Truncator::Waterfall => log::warn!(
            "the truncator waterfall cannot be saved; call the tokenizer with truncation=\"only_second\" for pairs"
        ),
        Truncator::RoundRobin if !model.heads.iter().all(is_single) => log::warn!(
            "transformers has no truncator round_robin: where both texts of a pair are cut, its \"longest_first\" \
             may give one token to the other text"
        ),
        _ => {}
    }
    if config.split_special_tokens
        && matches!(model.tokenizer.get_model(), ModelWrapper::Unigram(_))
    {
        log::warn!(
            "despite split_special_tokens, transformers will read a special token that the vocabulary lists as a \
             piece, such as <s>, as that token"
        );
    }
}

fn settings(model: &Model, tokenizer: &Value) -> Value {
    let config = &model.files.config;
    let has_types = config.pair_layout.segment_type_ids && model.config().type_vocab_size > 0;
    let inputs = ["input_ids", "token_type_ids", "attention_mask"].into_iter();
    // Google's dialects cut a literal `[MASK]` at its brackets, which would leave a masked LM nothing to fill.
    let added = model.tokenizer.get_added_tokens_decoder();
    let needs_mask = model.masked_lm().is_some() && config.dialect != Dialect::HuggingFace;
    let finds_specials =
        needs_mask || added.values().any(|token| token.special) && !config.split_special_tokens;
    let mut settings = json!({
        // A family's own class would rebuild the stages from a few flags. This one runs them as they are saved.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.cut_length().unwrap_or(config.max_seq_length),
        "model_input_names": Vec::from_iter(inputs.filter(|&name| has_types || name != "token_type_ids")),
        "split_special_tokens": !finds_specials,
        "do_lower_case": config.lower_case,
    });
    if config.truncates_left {
        settings["truncation_side"] = "left".into();
    }
    // These flags serve a caller who loads the tokenizer with the family's own class.
    let (normalizer, pre_tokenizer) = (&tokenizer["normalizer"], &tokenizer["pre_tokenizer"]);
    if normalizer["type"] == "BertNormalizer" {
        let flags = json!({"strip_accents": normalizer["strip_accents"], "tokenize_chinese_chars": normalizer["handle_chinese_chars"]});
        extend(&mut settings, flags);
    }
    if pre_tokenizer["type"] == "ByteLevel" {
        settings["add_prefix_space"] = pre_tokenizer["add_prefix_space"].clone();
    }
    if tokenizer["model"]["type"] == "Unigram" {
        let stage = |name| stages(tokenizer).into_iter().find(|stage| stage["type"] == name);
        let flags = json!({
            "add_prefix_space": stage("Metaspace").is_some_and(|stage| stage["prepend_scheme"] == "always"),
            "keep_accents": stage("StripAccents").is_none(),
            "split_by_punct": stage("Punctuation").is_some(),
        });
        extend(&mut settings, flags);
    }
    settings
}

/// The normalizers and the pre-tokenizers within a `stage` or a whole tokenizer, in order.
fn stages(stage: &Value) -> Vec<&Value> {
    let lists =
        ["normalizers", "pretokenizers"].into_iter().filter_map(|key| stage[key].as_array());
    let sections = ["normalizer", "pre_tokenizer"].into_iter().filter_map(|key| stage.get(key));
    sections.chain(lists.flatten()).flat_map(stages).chain([stage]).collect()
}

/// The special tokens and type ids of a row, as Diptych lays one out.
fn post_processor(model: &Model) -> Result<Value> {
    const TEXTS: [i32; 2] = [-1, -2];
    let layout = row_layout(&model.preprocessor)?;
    let mut special_tokens = json!({});
    let [single, pair] = [1, 2].map(|count| {
        let row = layout.lay_out(&Vec::from_iter(TEXTS[..count].chunks(1)));
        Value::from_iter(row.word_ids.into_iter().zip(row.type_ids).map(|(id, type_id)| {
            let Some(token) = model.preprocessor.id_to_token(id) else {
                return json!({"Sequence": {"id": if id == TEXTS[0] { "A" } else { "B" }, "type_id": type_id}});
            };
            special_tokens[&token] = json!({"id": token, "ids": [id], "tokens": [token]});
            json!({"SpecialToken": {"id": token, "type_id": type_id}})
        }))
    });
    let template = json!({"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special_tokens});
    Ok(match model.tokenizer.get_pre_tokenizer() {
        // This takes the space before a word out of its offsets, as RoBERTa's own class does.
        Some(tokenizers::PreTokenizerWrapper::ByteLevel(bytes)) => {
            json!({"type": "Sequence", "processors": [bytes, template]})
        }
        _ => template,
    })
}

fn decoder(tokenizer: &Value) -> Value {
    let model = &tokenizer["model"];
    if model["type"] == "WordPiece" {
        return json!({"type": "WordPiece", "prefix": model["continuing_subword_prefix"], "cleanup": true});
    }
    // Each of these two pre-tokenizers is also its own decoder.
    stages(&tokenizer["pre_tokenizer"])
        .into_iter()
        .find(|stage| stage["type"] == "ByteLevel" || stage["type"] == "Metaspace")
        .cloned()
        .unwrap_or_default()
}

/// Brings the stages as near to one of Google's dialects as `tokenizers` allows, and says what still differs.
fn imitate_dialect(config: &PreprocessorConfig, tokenizer: &mut Value) -> Option<&'static str> {
    let split = |pattern: &str, behavior: &str| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": false});
    let mut stages = Vec::new();
    let (whitespace, difference) = match config.dialect {
        Dialect::HuggingFace => return None,
        Dialect::SentencePiece => return imitate_sentence_piece(config, tokenizer),
        Dialect::Original => {
            stages.extend([replace(r"[\t\n\r]", " "), replace(r"[\p{Cc}\p{Cf}\x{FFFD}]", "")]);
            if config.lower_case {
                stages.push(replace(r"(?<=\p{Cased})Σ(?!\p{Case_Ignorable}*\p{Cased})", "ς"));
            }
            (
                r"\s+",
                "`tokenizers` has its own Unicode tables, so recently added characters may get other ids",
            )
        }
        Dialect::TfText => {
            if config.lower_case {
                stages.extend(case_folding());
            }
            stages.push(replace(r"[\p{Cc}\p{Cf}]", " "));
            (
                " +",
                "`tokenizers` limits a word in characters rather than bytes, and has simpler case folding than \
                 TF Text, so very long words and some rare letters get other ids",
            )
        }
    };
    tokenizer["normalizer"]["clean_text"] = false.into();
    stages.push(tokenizer["normalizer"].take());
    tokenizer["normalizer"] = json!({"type": "Sequence", "normalizers": stages});
    let cuts = [split(whitespace, "Removed"), split(&characters::google_lone(), "Isolated")];
    tokenizer["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": cuts});
    Some(difference)
}

fn imitate_sentence_piece(
    config: &PreprocessorConfig,
    tokenizer: &mut Value,
) -> Option<&'static str> {
    let (rules, mut stages) = (config.sentence_piece.as_ref()?, Vec::new());
    if rules.strip_accents {
        stages.extend([json!({"type": "NFD"}), replace(r"\p{Mn}", "")]);
    }
    if config.lower_case {
        stages.extend(case_folding().into_iter().chain([json!({"type": "NFC"})]));
    }
    stages.extend(Some(tokenizer["normalizer"].take()).filter(Value::is_object));
    if rules.remove_extra_whitespaces {
        stages.extend([replace(" {2,}", " "), replace(r"\A | \z", "")]);
    }
    tokenizer["normalizer"] = json!({"type": "Sequence", "normalizers": stages});
    Some(
        "`tokenizers` has its own Unigram algorithm and simpler case folding than TF Text, so some runs of one \
         character, rare letters and special tokens that a text spells out get other ids",
    )
}

/// Stages that come near to NFKC_Casefold, but leave the text decomposed.
fn case_folding() -> [Value; 6] {
    [
        replace(r"\p{Default_Ignorable_Code_Point}", ""),
        json!({"type": "NFKD"}),
        json!({"type": "Lowercase"}),
        replace("ß", "ss"),
        replace("ς", "σ"),
        replace(r"\x{345}", "ι"),
    ]
}

fn replace(pattern: &str, with: &str) -> Value {
    json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": with})
}

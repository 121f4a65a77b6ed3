//! A tokenizer's stages, and those that transformers' WordPiece, BPE and generic classes build.

use base64::prelude::{BASE64_STANDARD, Engine};
use diptych_artifact::preprocessor::{CharacterMap, PairLayout};
use diptych_families::Tokenizer as Class;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::{Encoding, PostProcessor, PostProcessorWrapper, Token, Tokenizer};

use super::error::Result;
use super::roles::SpecialNames;
use super::source::{LOWER_CASE, Source, TOKENIZER};
use super::vocabulary::{self, Vocabulary};

/// A tokenizer's stages, as sections of `tokenizer.json`, and what the packer must know.
pub(super) struct Pipeline {
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub model: Value,
    pub vocabulary: Vocabulary,
    pub lower_case: bool,
    pub layout: PairLayout,
    pub special_names: SpecialNames,
    /// The class that built the stages, unless it is the generic one.
    pub class: Option<Class>,
}

impl Pipeline {
    /// Lower-cases a text ahead of the other stages, as sentence-transformers does itself.
    pub fn lower_case_first(&mut self) {
        let stages = [json!({"type": "Lowercase"}), self.normalizer.take()];
        let stages: Vec<_> = stages.into_iter().filter(Value::is_object).collect();
        self.normalizer = json!({"type": "Sequence", "normalizers": stages});
        self.lower_case = true;
    }
}

pub(super) fn word_piece(
    source: &mut Source,
    class: Class,
    lower_case: Option<bool>,
) -> Result<Pipeline> {
    let vocabulary = vocabulary::word_pieces(source)?;
    let special_names = SpecialNames::read(source, class, false);
    let unknown = special_names.unknown.clone().unwrap_or_default();
    if !vocabulary.contains_key(&unknown) {
        return Err(
            source.invalid("", format!("the vocabulary lacks the unknown token {unknown:?}"))
        );
    }
    let stated_casing = lower_case.or(source.flag(LOWER_CASE)?);
    if stated_casing.is_none() && looks_cased(&vocabulary) {
        source.warnings.push(format!(
            "the vocabulary has capitals, but without {LOWER_CASE} text will be lower-cased, as in transformers; \
             if the model is cased, import it with --casing cased (`ImportOptions::lower_case` in Rust)"
        ));
    }
    let lower_case = stated_casing.unwrap_or(true);
    Ok(Pipeline {
        normalizer: json!({
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": source.flag("tokenize_chinese_chars")?.unwrap_or(true),
            "strip_accents": source.flag("strip_accents")?.unwrap_or(lower_case),
            "lowercase": lower_case,
        }),
        pre_tokenizer: json!({"type": "BertPreTokenizer"}),
        model: json!({
            "type": "WordPiece",
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary::to_json(&vocabulary),
        }),
        vocabulary,
        lower_case,
        layout: class.pair_layout,
        class: Some(class),
        special_names,
    })
}

fn looks_cased(vocabulary: &Vocabulary) -> bool {
    let capitalized =
        vocabulary.keys().filter(|token| token.starts_with(char::is_uppercase)).count();
    capitalized * 20 > vocabulary.len()
}

pub(super) fn byte_level_bpe(source: &mut Source, class: Class) -> Result<Pipeline> {
    let (vocabulary, merges) = vocabulary::byte_pairs(source)?;
    Ok(Pipeline {
        normalizer: Value::Null,
        pre_tokenizer: json!({
            "type": "ByteLevel",
            "add_prefix_space": source.flag("add_prefix_space")?.unwrap_or(false),
            "trim_offsets": true,
            "use_regex": true,
        }),
        model: json!({"type": "BPE", "vocab": vocabulary::to_json(&vocabulary), "merges": merges}),
        vocabulary,
        lower_case: false,
        layout: class.pair_layout,
        class: Some(class),
        special_names: SpecialNames::read(source, class, false),
    })
}

/// The generic class runs the stages of `tokenizer.json` as they are saved.
pub(super) fn as_saved(source: &mut Source, lower_case: Option<bool>) -> Result<Pipeline> {
    let Some(saved) = source.tokenizer.as_object_mut() else {
        return Err(source.missing("tokenizer.json"));
    };
    saved.insert("truncation".into(), Value::Null);
    saved.insert("padding".into(), Value::Null);
    let dropout = source.tokenizer.pointer_mut("/model/dropout").map(Value::take);
    if let Some(rate) = dropout.and_then(|rate| rate.as_f64()).filter(|&rate| rate > 0.0) {
        source.warnings.push(format!(
            "dropout = {rate} in {TOKENIZER} is not applied, so a text always gets the same tokens"
        ));
    }
    if let (Some(lower_case), true) =
        (lower_case, source.tokenizer["normalizer"]["type"] == "BertNormalizer")
    {
        source.tokenizer["normalizer"]["lowercase"] = lower_case.into();
    }
    let tokenizer = Tokenizer::from_bytes(source.tokenizer.to_string())
        .map_err(|cause| source.invalid(TOKENIZER, cause))?;
    let (layout, start, separator) = saved_layout(source)?;

    // The start token tells which defaults suit the special tokens that the settings do not name.
    let is_bert = tokenizer.id_to_token(start).as_deref() == Some(Class::BERT.special_tokens[0]);
    let named =
        SpecialNames::read(source, if is_bert { Class::BERT } else { Class::ROBERTA }, true);
    let lowers = |stage: &&Value| stage["type"] == "Lowercase" || stage["lowercase"] == true;
    Ok(Pipeline {
        lower_case: normalizer_stages(&source.tokenizer["normalizer"]).iter().any(lowers),
        normalizer: source.tokenizer["normalizer"].take(),
        pre_tokenizer: source.tokenizer["pre_tokenizer"].take(),
        model: source.tokenizer["model"].take(),
        vocabulary: tokenizer.get_vocab(false),
        layout,
        class: None,
        special_names: SpecialNames {
            start_of_sequence: tokenizer.id_to_token(start),
            end_of_segment: tokenizer.id_to_token(separator),
            ..named
        },
    })
}

/// The layout, the start id and the separator id of the post-processor in `tokenizer.json`.
pub(super) fn saved_layout(source: &Source) -> Result<(PairLayout, u32, u32)> {
    Option::<PostProcessorWrapper>::deserialize(&source.tokenizer["post_processor"])
        .map_err(|cause| source.invalid(TOKENIZER, format!("post_processor: {cause}")))?
        .and_then(|processor| probe_layout(&processor))
        .ok_or_else(|| {
            source.unsupported("the way in which this post_processor adds special tokens")
        })
}

/// Has the `processor` join two one-token texts, and reads off the result.
fn probe_layout(processor: &PostProcessorWrapper) -> Option<(PairLayout, u32, u32)> {
    const A: u32 = u32::MAX;
    const B: u32 = u32::MAX - 1;
    let text =
        |id, type_id| Encoding::from_tokens(vec![Token::new(id, "x".into(), (0, 1))], type_id);
    let row = processor.process(text(A, 0), Some(text(B, 1)), true).ok()?;
    let (start, separator, doubled_separator) = match *row.get_ids() {
        [start, A, middle, B, end] if middle == end => (start, end, false),
        [start, A, first, second, B, end] if first == end && second == end => (start, end, true),
        _ => return None,
    };
    let segment_type_ids = match row.get_type_ids() {
        [0, 0, 0, later @ ..] if later.iter().all(|&id| id == later[0] && id <= 1) => later[0] == 1,
        _ => return None,
    };
    let single = processor.process(text(A, 0), None, true).ok()?;
    if single.get_ids() != [start, A, separator] || single.get_type_ids() != [0; 3] {
        return None;
    }
    Some((PairLayout { doubled_separator, segment_type_ids }, start, separator))
}

/// `tokenizers` panics on a damaged SentencePiece character map, as it loads one or later on some text.
pub(super) fn check_character_maps(source: &Source) -> Result<()> {
    for map in character_maps(source) {
        let bytes = map.as_str().and_then(|map| BASE64_STANDARD.decode(map).ok());
        bytes
            .map_or(Err("the character map is not base64".into()), |map| {
                CharacterMap::new(&map).map(drop)
            })
            .map_err(|problem| source.invalid(TOKENIZER, problem))?;
    }
    Ok(())
}

/// The character maps of the normalizer in `tokenizer.json`.
pub(super) fn character_maps(source: &Source) -> Vec<&Value> {
    let stages = normalizer_stages(&source.tokenizer["normalizer"]).into_iter();
    stages
        .filter(|stage| stage["type"] == "Precompiled")
        .map(|stage| &stage["precompiled_charsmap"])
        .collect()
}

fn normalizer_stages(normalizer: &Value) -> Vec<&Value> {
    match normalizer["normalizers"].as_array() {
        Some(stages) => stages.iter().flat_map(normalizer_stages).collect(),
        None => vec![normalizer],
    }
}

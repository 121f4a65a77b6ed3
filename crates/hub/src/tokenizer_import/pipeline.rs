//! The stages that each of transformers' tokenizer classes builds.

use diptych_artifact::preprocessor::PairLayout;
use serde_json::{Value, json};
use tokenizers::normalizers::Precompiled;
use tokenizers::{Encoding, Token, Tokenizer};

use super::Result;
use super::source::{Source, TOKENIZER, token_content};
use super::vocabulary::{self, VOCAB_JSON, Vocabulary};

/// A tokenizer's stages, as sections of `tokenizer.json`, and what the packer must know.
pub(super) struct Pipeline {
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub model: Value,
    pub vocabulary: Vocabulary,
    pub lower_case: bool,
    pub layout: PairLayout,
    pub special_names: SpecialNames,
}

/// The text of each token that has a role.
pub(super) struct SpecialNames {
    pub start_of_sequence: Option<String>,
    pub end_of_segment: Option<String>,
    pub padding: Option<String>,
    pub mask: Option<String>,
    pub unknown: Option<String>,
}

impl SpecialNames {
    const BERT: [&str; 5] = ["[CLS]", "[SEP]", "[PAD]", "[MASK]", "[UNK]"];
    const ROBERTA: [&str; 5] = ["<s>", "</s>", "<pad>", "<mask>", "<unk>"];

    fn read(source: &Source, [cls, sep, pad, mask, unk]: [&str; 5]) -> Self {
        let name = |key: &str, default: &str| {
            Some(token_content(&source.settings[key]).unwrap_or(default).to_owned())
        };
        Self {
            start_of_sequence: name("cls_token", cls),
            end_of_segment: name("sep_token", sep),
            padding: name("pad_token", pad),
            mask: name("mask_token", mask),
            unknown: name("unk_token", unk),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        [&self.start_of_sequence, &self.end_of_segment, &self.padding, &self.mask, &self.unknown]
            .into_iter()
            .filter_map(Option::as_deref)
    }
}

impl Pipeline {
    pub fn build(source: &mut Source, model_config: &Value) -> Result<Self> {
        check_character_maps(source)?;
        let mut pipeline = match class_name(source, model_config).trim_end_matches("Fast") {
            "BertTokenizer" | "DistilBertTokenizer" | "ElectraTokenizer" | "ErnieTokenizer" => {
                bert(source)
            }
            "RobertaTokenizer" => roberta(source),
            "XLMRobertaTokenizer" => xlm_roberta(source),
            "PreTrainedTokenizer" | "TokenizersBackend" => as_saved(source),
            other => Err(source.unsupported(format!("the tokenizer class {other}"))),
        }?;
        if source.sentence_bert["do_lower_case"] == true && !pipeline.lower_case {
            // sentence-transformers lower-cases text itself, ahead of the tokenizer.
            let stages = [json!({"type": "Lowercase"}), pipeline.normalizer.take()];
            let stages: Vec<_> = stages.into_iter().filter(Value::is_object).collect();
            pipeline.normalizer = json!({"type": "Sequence", "normalizers": stages});
            pipeline.lower_case = true;
        }
        Ok(pipeline)
    }
}

/// The class that transformers' `AutoTokenizer` would pick, or failing that the one that the files suggest.
fn class_name(source: &Source, model_config: &Value) -> String {
    let stated =
        source.settings["tokenizer_class"].as_str().or(model_config["tokenizer_class"].as_str());
    let implied = match model_config["model_type"].as_str() {
        Some("bert" | "distilbert" | "electra" | "ernie") => "BertTokenizer",
        Some("roberta") => "RobertaTokenizer",
        Some("xlm-roberta") => "XLMRobertaTokenizer",
        _ if source.tokenizer["normalizer"]["type"] == "BertNormalizer" => "BertTokenizer",
        _ if source.tokenizer.is_object() => "TokenizersBackend",
        _ if source.has(VOCAB_JSON) => "RobertaTokenizer",
        _ => "BertTokenizer",
    };
    stated.unwrap_or(implied).to_owned()
}

fn bert(source: &mut Source) -> Result<Pipeline> {
    let vocabulary = vocabulary::word_pieces(source)?;
    let special_names = SpecialNames::read(source, SpecialNames::BERT);
    let unknown = special_names.unknown.clone().unwrap_or_default();
    if !vocabulary.contains_key(&unknown) {
        return Err(
            source.invalid("", format!("the vocabulary lacks the unknown token {unknown:?}"))
        );
    }
    let stated_casing = source.flag(super::LOWER_CASE)?;
    if stated_casing.is_none() && looks_cased(&vocabulary) {
        log::warn!(
            "{}: the vocabulary has capitals, but text will be lower-cased, as in transformers; \
             if the model is cased, import it with --casing cased",
            source.folder().display()
        );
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
        layout: PairLayout::BERT,
        special_names,
    })
}

fn looks_cased(vocabulary: &Vocabulary) -> bool {
    let capitalized =
        vocabulary.keys().filter(|token| token.starts_with(char::is_uppercase)).count();
    capitalized * 20 > vocabulary.len()
}

fn roberta(source: &mut Source) -> Result<Pipeline> {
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
        layout: PairLayout::ROBERTA,
        special_names: SpecialNames::read(source, SpecialNames::ROBERTA),
    })
}

fn xlm_roberta(source: &mut Source) -> Result<Pipeline> {
    let pieces = vocabulary::scored_pieces(source)?;
    let vocabulary: Vocabulary = pieces.iter().map(|(piece, _)| piece.clone()).zip(0..).collect();
    let special_names = SpecialNames::read(source, SpecialNames::ROBERTA);
    let unknown_id = special_names.unknown.as_ref().and_then(|name| vocabulary.get(name));
    let unknown_id = *unknown_id
        .ok_or_else(|| source.invalid(TOKENIZER, "the vocabulary lacks the unknown token"))?;
    let prepend_scheme =
        if source.flag("add_prefix_space")?.unwrap_or(true) { "always" } else { "never" };
    let character_map =
        normalizer_stages(&source.tokenizer["normalizer"]).into_iter().find(is_character_map);
    Ok(Pipeline {
        normalizer: character_map.map_or(
            Value::Null,
            |stage| json!({"type": "Precompiled", "precompiled_charsmap": stage["precompiled_charsmap"]}),
        ),
        pre_tokenizer: json!({"type": "Sequence", "pretokenizers": [
            {"type": "WhitespaceSplit"},
            {"type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": true},
        ]}),
        model: json!({"type": "Unigram", "unk_id": unknown_id, "vocab": pieces, "byte_fallback": false}),
        vocabulary,
        lower_case: false,
        layout: PairLayout::ROBERTA,
        special_names,
    })
}

/// A tokenizer of no particular class: `tokenizer.json` is the whole truth.
fn as_saved(source: &mut Source) -> Result<Pipeline> {
    let Some(saved) = source.tokenizer.as_object_mut() else {
        return Err(source.missing("tokenizer.json"));
    };
    saved.insert("truncation".into(), Value::Null);
    saved.insert("padding".into(), Value::Null);
    if let Some(dropout) = source.tokenizer.pointer_mut("/model/dropout") {
        dropout.take();
    }
    let tokenizer = Tokenizer::from_bytes(source.tokenizer.to_string())
        .map_err(|cause| source.invalid(TOKENIZER, cause))?;
    let (layout, start, separator) = probe_layout(&tokenizer)
        .ok_or_else(|| source.unsupported("this tokenizer's way of joining two texts"))?;

    let is_bert = tokenizer.id_to_token(start).as_deref() == Some("[CLS]");
    let named = SpecialNames::read(
        source,
        if is_bert { SpecialNames::BERT } else { SpecialNames::ROBERTA },
    );
    let lowers = |stage: &&Value| stage["type"] == "Lowercase" || stage["lowercase"] == true;
    Ok(Pipeline {
        lower_case: normalizer_stages(&source.tokenizer["normalizer"]).iter().any(lowers),
        normalizer: source.tokenizer["normalizer"].take(),
        pre_tokenizer: source.tokenizer["pre_tokenizer"].take(),
        model: source.tokenizer["model"].take(),
        vocabulary: tokenizer.get_vocab(false),
        layout,
        special_names: SpecialNames {
            start_of_sequence: tokenizer.id_to_token(start),
            end_of_segment: tokenizer.id_to_token(separator),
            ..named
        },
    })
}

/// Has the tokenizer join two one-token texts, and reads off the layout, the start id and the separator id.
fn probe_layout(tokenizer: &Tokenizer) -> Option<(PairLayout, u32, u32)> {
    const A: u32 = u32::MAX;
    const B: u32 = u32::MAX - 1;
    let text =
        |id, type_id| Encoding::from_tokens(vec![Token::new(id, "x".into(), (0, 1))], type_id);
    let row = tokenizer.post_process(text(A, 0), Some(text(B, 1)), true).ok()?;
    let (start, separator, doubled_separator) = match *row.get_ids() {
        [start, A, middle, B, end] if middle == end => (start, end, false),
        [start, A, first, second, B, end] if first == end && second == end => (start, end, true),
        _ => return None,
    };
    let segment_type_ids = match row.get_type_ids() {
        [0, 0, 0, later @ ..] if later.iter().all(|&id| id == later[0] && id <= 1) => later[0] == 1,
        _ => return None,
    };
    Some((PairLayout { doubled_separator, segment_type_ids }, start, separator))
}

/// `tokenizers` panics on a damaged SentencePiece character map when it loads one inside a whole tokenizer.
fn check_character_maps(source: &Source) -> Result<()> {
    for stage in
        normalizer_stages(&source.tokenizer["normalizer"]).into_iter().filter(is_character_map)
    {
        serde_json::from_str::<Precompiled>(&stage.to_string()).map_err(|cause| {
            source.invalid(TOKENIZER, format!("the normalizer's character map: {cause}"))
        })?;
    }
    Ok(())
}

fn is_character_map(stage: &&Value) -> bool {
    stage["type"] == "Precompiled"
}

fn normalizer_stages(normalizer: &Value) -> Vec<&Value> {
    match normalizer["normalizers"].as_array() {
        Some(stages) => stages.iter().flat_map(normalizer_stages).collect(),
        None => vec![normalizer],
    }
}

//! The settings in a preprocessor's manifest.

use serde::{Deserialize, Serialize};

/// Everything about a preprocessor but its vocabulary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PreprocessorConfig {
    /// Whose rules turn text into words.
    pub dialect: Dialect,
    /// Whether text is lower-cased.
    pub lower_case: bool,
    /// One more than the largest id.
    pub vocab_size: usize,
    /// The ids that have a role.
    pub special_ids: SpecialIds,
    /// How several segments share a row.
    pub pair_layout: PairLayout,
    /// Which tokens are dropped when a row is too long.
    pub truncator: Truncator,
    /// Whether a segment that is too long loses its start, and not its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncates_left: bool,
    /// Whether a special token that is spelled out in a text is cut like any other text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub split_special_tokens: bool,
    /// The length of a row when the caller names none.
    pub default_seq_length: usize,
    /// The longest row that the paired encoder accepts.
    pub max_seq_length: usize,
    /// What [`Dialect::SentencePiece`] needs beside the tokenizer file. The other dialects have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentence_piece: Option<SentencePieceRules>,
}

/// An implementation of the tokenizer. Each gives slightly different ids from the same vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// Hugging Face's `tokenizers`.
    HuggingFace,
    /// TF Text's `BertTokenizer`, which TF Hub's preprocessors run.
    TfText,
    /// `tokenization.py` of Google's BERT.
    Original,
    /// TF Text's `SentencepieceTokenizer`, which TF Hub's preprocessor for ALBERT runs.
    SentencePiece,
}

/// The settings of a SentencePiece model that a `tokenizer.json` has no place for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentencePieceRules {
    /// Whether text is first put in NFD and loses its non-spacing marks.
    pub strip_accents: bool,
    /// Whether a space is put before the text.
    pub add_dummy_prefix: bool,
    /// Whether spaces at the ends are dropped, and a run of spaces becomes one.
    pub remove_extra_whitespaces: bool,
    /// Whether a character without a piece is spelled in bytes, with pieces such as `<0xE2>`.
    pub byte_fallback: bool,
    /// The ids of the pieces that normalizing leaves alone, and that are preferred to any others.
    pub user_defined: Vec<u32>,
    /// The ids of the pieces that no text matches, such as `[CLS]`.
    pub unmatched: Vec<u32>,
}

/// The ids that have a role. A token that the vocabulary lacks has no id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpecialIds {
    /// `[CLS]` or `<s>`.
    pub start_of_sequence: Option<i32>,
    /// `[SEP]` or `</s>`.
    pub end_of_segment: Option<i32>,
    /// `[PAD]` or `<pad>`.
    pub padding: Option<i32>,
    /// `[MASK]` or `<mask>`.
    pub mask: Option<i32>,
    /// `[UNK]` or `<unk>`.
    pub unknown: Option<i32>,
}

/// How several segments share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairLayout {
    /// Whether each segment after the first also starts with a separator.
    pub doubled_separator: bool,
    /// Whether a token's type id is its segment's index. Otherwise every type id is 0.
    pub segment_type_ids: bool,
}

impl PairLayout {
    /// `[CLS] a [SEP] b [SEP]`, with type ids 0 and 1.
    pub const BERT: Self = Self { doubled_separator: false, segment_type_ids: true };
    /// `<s> a </s> </s> b </s>`, with type id 0 throughout.
    pub const ROBERTA: Self = Self { doubled_separator: true, segment_type_ids: false };
}

/// How segments share a row that cannot hold them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Truncator {
    /// Gives one token at a time to each segment in turn, so the longest segments are cut first.
    #[default]
    RoundRobin,
    /// Fills each segment completely before the next, so the last segments are cut first.
    Waterfall,
    /// transformers' `longest_first`. It differs from [`Self::RoundRobin`] only in a token that is left over, which
    /// goes to the longer segment, or else to the later one.
    LongestFirst,
}

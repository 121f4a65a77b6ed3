//! Makes a preprocessor from a plain WordPiece vocabulary, as TF Hub and the original BERT ship it.

use serde_json::{Map, Value, json};

use super::{Dialect, PairLayout, PreprocessorConfig, PreprocessorFiles, SpecialIds, Truncator};

/// A BERT preprocessor. Start from [`WordPiece::new`], and change the fields that differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WordPiece {
    /// Whose rules turn text into words.
    pub dialect: Dialect,
    /// Whether text is lower-cased, and loses its accents.
    pub lower_case: bool,
    /// The tokens, by id. One that is listed twice has its later id.
    pub tokens: Vec<String>,
    /// The ids that have a role. There must be one for unknown words.
    pub special_ids: SpecialIds,
    /// What starts each piece of a word after the first.
    pub suffix_indicator: String,
    /// A longer word is unknown. TF Text counts bytes, and the other dialects characters.
    pub max_word_length: usize,
    /// Which tokens are dropped when a row is too long.
    pub truncator: Truncator,
    /// The length of a row when the caller names none.
    pub default_seq_length: usize,
    /// The longest row that the paired encoder accepts.
    pub max_seq_length: usize,
}

/// Why a [`WordPiece`] makes no preprocessor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WordPieceError {
    /// Some words would have no id.
    #[error("the vocabulary has no token for unknown words, such as [UNK]")]
    NoUnknownToken,
    /// A special id is not a token's.
    #[error("the special id {id} is outside the vocabulary of {vocab_size}")]
    IdOutOfRange {
        /// The id.
        id: i32,
        /// The number of tokens.
        vocab_size: usize,
    },
}

impl WordPiece {
    /// The dialect's usual settings: BERT's special tokens, and rows of 128 tokens, or up to 512.
    pub fn new(dialect: Dialect, lower_case: bool, tokens: Vec<String>) -> Self {
        let id_of = |name| tokens.iter().rposition(|token| token == name)?.try_into().ok();
        Self {
            dialect,
            lower_case,
            special_ids: SpecialIds {
                start_of_sequence: id_of("[CLS]"),
                end_of_segment: id_of("[SEP]"),
                padding: id_of("[PAD]"),
                mask: id_of("[MASK]"),
                unknown: id_of("[UNK]"),
            },
            tokens,
            suffix_indicator: "##".into(),
            max_word_length: if dialect == Dialect::Original { 200 } else { 100 },
            truncator: Truncator::RoundRobin,
            default_seq_length: 128,
            max_seq_length: 512,
        }
    }

    /// The artifact. Its tokenizer file holds the nearest rules that `tokenizers` has, and no added tokens.
    pub fn files(&self) -> Result<PreprocessorFiles, WordPieceError> {
        let SpecialIds { start_of_sequence, end_of_segment, padding, mask, unknown } =
            self.special_ids;
        for id in [start_of_sequence, end_of_segment, padding, mask].into_iter().flatten() {
            self.token(id)?;
        }
        let unknown_token = self.token(unknown.ok_or(WordPieceError::NoUnknownToken)?)?;
        let vocabulary: Map<_, _> =
            self.tokens.iter().cloned().zip((0..).map(Value::from)).collect();
        let tokenizer = json!({
            "version": "1.0",
            "truncation": null,
            "padding": null,
            "added_tokens": [],
            "normalizer": {
                "type": "BertNormalizer",
                "clean_text": true,
                "handle_chinese_chars": true,
                "strip_accents": self.lower_case,
                "lowercase": self.lower_case,
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": null,
            "decoder": null,
            "model": {
                "type": "WordPiece",
                "unk_token": unknown_token,
                "continuing_subword_prefix": self.suffix_indicator,
                "max_input_chars_per_word": self.max_word_length,
                "vocab": vocabulary,
            },
        });
        let config = PreprocessorConfig {
            dialect: self.dialect,
            lower_case: self.lower_case,
            vocab_size: self.tokens.len(),
            special_ids: self.special_ids,
            pair_layout: PairLayout::BERT,
            truncator: self.truncator,
            truncates_left: false,
            split_special_tokens: false,
            default_seq_length: self.default_seq_length.min(self.max_seq_length),
            max_seq_length: self.max_seq_length,
            sentence_piece: None,
        };
        Ok(PreprocessorFiles { config, tokenizer_json: tokenizer.to_string() })
    }

    fn token(&self, id: i32) -> Result<&String, WordPieceError> {
        let token = usize::try_from(id).ok().and_then(|index| self.tokens.get(index));
        token.ok_or(WordPieceError::IdOutOfRange { id, vocab_size: self.tokens.len() })
    }
}

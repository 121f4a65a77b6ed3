//! The configuration and files of a preprocessor artifact.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use crate::word_piece::{WordPiece, WordPieceError};
use crate::{DataType, Error, Part, PartWriter, Signature, TensorSpec, layout};

/// The file that holds the vocabulary and the rules for cutting text, in the `tokenizers` format.
/// Of that file, the other dialects use only the WordPiece model.
pub const TOKENIZER_FILE: &str = "tokenizer.json";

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
    /// The length of a row when the caller names none.
    pub default_seq_length: usize,
    /// The longest row that the paired encoder accepts.
    pub max_seq_length: usize,
}

/// A lineage of tokenizers. Each gives slightly different ids from the same vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// Hugging Face's `tokenizers`.
    HuggingFace,
    /// TF Text's `BertTokenizer`, which TF Hub's preprocessors run.
    TfText,
    /// `tokenization.py` of Google's BERT.
    Original,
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

/// How segments share a row that cannot hold them all. Each segment keeps a prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Truncator {
    /// Deals one token at a time to each segment in turn, so the longest segments are cut first.
    #[default]
    RoundRobin,
    /// Fills each segment completely before the next, so the last segments are cut first.
    Waterfall,
}

/// A whole preprocessor, in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreprocessorFiles {
    /// The manifest's configuration.
    pub config: PreprocessorConfig,
    /// The content of [`TOKENIZER_FILE`]. Importers write one canonical form, which holds no packing settings.
    pub tokenizer_json: String,
}

impl PreprocessorFiles {
    /// Reads a saved preprocessor. Any other kind of part is refused.
    pub fn read(part: &Part) -> Result<Self, Error> {
        part.expect_kind(layout::PREPROCESSOR)?;
        let tokenizer_json = String::from_utf8(part.read(TOKENIZER_FILE)?)
            .map_err(|cause| Error::damaged(&part.dir().join(TOKENIZER_FILE), cause.to_string()))?;
        let config: PreprocessorConfig = part.config()?;
        let (length, limit) = (config.default_seq_length, crate::limits::MAX_DEFAULT_SEQ_LENGTH);
        if length > limit {
            return Err(part.invalid_config(format!(
                "default_seq_length is {length}, over the limit of {limit}"
            )));
        }
        Ok(Self { config, tokenizer_json })
    }

    /// Saves the whole part in `dir`, which must be absent or empty.
    pub fn write(&self, dir: impl AsRef<Path>) -> Result<(), Error> {
        let signature = Signature {
            inputs: vec![TensorSpec::new("sentences", DataType::String, ["batch".into()])],
            outputs: TensorSpec::encoder_inputs(),
        };
        let mut writer = PartWriter::create(dir, layout::PREPROCESSOR, &self.config, signature)?;
        writer.write_file(TOKENIZER_FILE, self.tokenizer_json.as_bytes())?;
        writer.finish()
    }

    /// A digest of all that decides which ids a text gets: vocabulary, normalization, special ids and layout.
    /// Lengths and the truncator are left out, since an encoder works with any.
    pub fn fingerprint(&self) -> String {
        // Saved encoders record this value, so the recipe is spelled out here and must never change.
        let dialect = match self.config.dialect {
            Dialect::HuggingFace => "hugging_face",
            Dialect::TfText => "tf_text",
            Dialect::Original => "original",
        };
        let SpecialIds { start_of_sequence, end_of_segment, padding, mask, unknown } =
            self.config.special_ids;
        let PairLayout { doubled_separator, segment_type_ids } = self.config.pair_layout;

        let mut hasher = blake3::Hasher::new();
        hasher.update(dialect.as_bytes());
        hasher.update(&[
            0,
            self.config.lower_case.into(),
            doubled_separator.into(),
            segment_type_ids.into(),
        ]);
        for id in [start_of_sequence, end_of_segment, padding, mask, unknown] {
            hasher.update(&id.unwrap_or(-1).to_le_bytes());
        }
        hasher.update(self.tokenizer_json.as_bytes());
        hasher.finalize().to_hex().to_string()
    }

    /// The number of rows that an encoder's word table needs.
    pub fn vocab_size(&self) -> usize {
        self.config.vocab_size
    }
}

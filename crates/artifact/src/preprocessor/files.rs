//! Reading, saving and fingerprinting a preprocessor.

use std::path::Path;

use super::{Dialect, PairLayout, PreprocessorConfig, SentencePieceRules, SpecialIds};
use crate::{DataType, Error, Part, PartWriter, Signature, TensorSpec, layout};

/// The file that holds the vocabulary and the rules for cutting text, in the `tokenizers` format.
/// Of that file, the other dialects use only the model and any character map.
pub const TOKENIZER_FILE: &str = "tokenizer.json";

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
    /// Lengths, truncation and `split_special_tokens` are left out, since an encoder works with any.
    pub fn fingerprint(&self) -> String {
        // Saved encoders record this value, so the recipe is spelled out here and must never change.
        let dialect = match self.config.dialect {
            Dialect::HuggingFace => "hugging_face",
            Dialect::TfText => "tf_text",
            Dialect::Original => "original",
            Dialect::SentencePiece => "sentence_piece",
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
        if let Some(SentencePieceRules {
            strip_accents,
            add_dummy_prefix,
            remove_extra_whitespaces,
            byte_fallback,
            user_defined,
            unmatched,
        }) = &self.config.sentence_piece
        {
            let flags = [strip_accents, add_dummy_prefix, remove_extra_whitespaces, byte_fallback];
            hasher.update(&flags.map(|&flag| u8::from(flag)));
            for ids in [user_defined, unmatched] {
                for number in [ids.len() as u32].iter().chain(ids) {
                    hasher.update(&number.to_le_bytes());
                }
            }
        }
        hasher.update(self.tokenizer_json.as_bytes());
        hasher.finalize().to_hex().to_string()
    }
}

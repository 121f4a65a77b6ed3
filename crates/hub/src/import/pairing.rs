//! Which preprocessor an imported encoder is paired with.

use std::path::Path;

use diptych_artifact::EncoderConfig;
use diptych_artifact::preprocessor::{Dialect, PreprocessorFiles};
use serde_json::Value;

use crate::tokenizer_import::TokenizerImportError::{
    Missing, SentencePiece, UnsuitableFiles, Unsupported,
};
use crate::{Error, tokenizer_import};

/// What the user said of a model's preprocessor.
#[derive(Default)]
pub(crate) struct Choices {
    pub preprocessor: Option<PreprocessorFiles>,
    pub lower_case: Option<bool>,
}

impl Choices {
    /// Whether text is lower-cased, by the user's word or else by that of the offered preprocessor.
    pub(super) fn casing(&self) -> Option<bool> {
        self.lower_case.or(self.preprocessor.as_ref().map(|offered| offered.config.lower_case))
    }

    /// The preprocessor for the encoder in `dir`, which records the `fingerprint` of its own.
    pub fn for_fingerprint(
        mut self,
        dir: &Path,
        fingerprint: Option<&str>,
        own: impl FnOnce() -> Result<PreprocessorFiles, Error>,
    ) -> Result<PreprocessorFiles, Error> {
        let mut chosen = self.preprocessor.take().map_or_else(own, Ok)?;
        if fingerprint != Some(&chosen.fingerprint()) {
            // The same tokenizer serves an encoder that was trained with type ids, and one without.
            chosen.config.pair_layout.segment_type_ids ^= true;
        }
        if fingerprint != Some(&chosen.fingerprint()) {
            return Err(Error::other_fingerprint(dir));
        }
        self.check_casing(dir, chosen)
    }

    fn check_casing(
        &self,
        dir: &Path,
        chosen: PreprocessorFiles,
    ) -> Result<PreprocessorFiles, Error> {
        match self.lower_case {
            Some(asked) if asked != chosen.config.lower_case => {
                let [given, own] =
                    [asked, !asked].map(|lower_case| if lower_case { "uncased" } else { "cased" });
                Err(mismatch(
                    dir,
                    format!(
                        "the casing was given as {given}, but the tokenizer is {own}; casing can be changed only \
                         for a WordPiece tokenizer, in an original checkpoint of transformers or of Google's BERT"
                    ),
                ))
            }
            _ => Ok(chosen),
        }
    }
}

/// Another program's encoder, which records no fingerprint.
pub(super) struct Encoder<'a> {
    pub dir: &'a Path,
    pub config: &'a EncoderConfig,
    /// The padding id that its settings state.
    pub padding: Option<i64>,
}

impl Encoder<'_> {
    /// The model's `own` preprocessor, which an offered one must agree with; failing that, the offered one.
    pub fn pair(
        &self,
        own: Result<PreprocessorFiles, Error>,
        mut choices: Choices,
    ) -> Result<PreprocessorFiles, Error> {
        let (chosen, is_checked) = match (own, choices.preprocessor.take()) {
            (Ok(own), None) => (own, true),
            (Ok(own), Some(offered))
                if own.config.dialect == Dialect::HuggingFace
                    && own.fingerprint() == offered.fingerprint() =>
            {
                (own, true)
            }
            (Ok(own), Some(offered)) => match difference(self.dir, &own, &offered) {
                Some(problem) => return Err(mismatch(self.dir, problem)),
                None => (self.adopt(offered)?, true),
            },
            (
                Err(Error::Tokenizer(
                    Missing { .. } | Unsupported { .. } | UnsuitableFiles { .. } | SentencePiece(_),
                )),
                Some(offered),
            ) => (self.adopt(offered)?, false),
            (Err(error), _) => return Err(error),
        };
        let (entries, rows) = (chosen.config.vocab_size, self.config.vocab_size);
        if entries > rows {
            let problem =
                format!("the vocabulary has {entries} entries, but the word table {rows} rows");
            return Err(mismatch(self.dir, problem));
        }
        if !is_checked {
            log::warn!(
                "the checkpoint has no tokenizer to compare with: taking it on trust that the given \
                 vocabulary ({entries} entries) is the one that its word table ({rows} rows) learned"
            );
        }
        choices.check_casing(self.dir, chosen)
    }

    /// Fits another model's preprocessor to this encoder's positions, unless its padding id differs from the encoder's.
    fn adopt(&self, mut offered: PreprocessorFiles) -> Result<PreprocessorFiles, Error> {
        let config = &mut offered.config;
        if let (Some(own), Some(given)) = (self.padding, config.special_ids.padding)
            && own != i64::from(given)
        {
            return Err(mismatch(
                self.dir,
                format!("it pads with id {given}, but the model with id {own}"),
            ));
        }
        config.max_seq_length = self.config.max_seq_length();
        config.default_seq_length = config.default_seq_length.min(config.max_seq_length);
        Ok(offered)
    }
}

/// How the `offered` preprocessor differs from the one in `dir`. A TensorFlow model or a SentencePiece file settles only
/// a vocabulary and a casing, so there only those are compared.
fn difference(dir: &Path, own: &PreprocessorFiles, offered: &PreprocessorFiles) -> Option<String> {
    let vocabulary = |files: &PreprocessorFiles| {
        serde_json::from_str::<Value>(&files.tokenizer_json)
            .ok()?
            .pointer_mut("/model/vocab")
            .map(Value::take)
    };
    let has_rules = own.config.dialect == Dialect::HuggingFace
        && !tokenizer_import::is_from_sentencepiece(dir, own);
    let (given, expected) = (offered.config.vocab_size, own.config.vocab_size);
    if given != expected {
        Some(format!("it has {given} entries, but the model's own tokenizer has {expected}"))
    } else if own.config.lower_case != offered.config.lower_case {
        Some("it differs from the model's own tokenizer in lower-casing".into())
    } else if has_rules || vocabulary(own) != vocabulary(offered) {
        Some("its vocabulary or its rules differ from those of the model's own tokenizer".into())
    } else {
        None
    }
}

fn mismatch(dir: &Path, problem: String) -> Error {
    Error::MismatchedPair { model: dir.to_owned(), problem }
}

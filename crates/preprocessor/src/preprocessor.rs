//! The loaded preprocessor.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use diptych_artifact::preprocessor::{PreprocessorConfig, PreprocessorFiles, TOKENIZER_FILE};
use diptych_artifact::{Part, PartWriter};
use diptych_hub::{Hub, fetch_preprocessor};
use rayon::prelude::*;

use crate::notices::Notices;
use crate::tokenizer::Tokenizer;
use crate::{Error, Tokenized, Truncator};

/// Below this many bytes, waking other threads costs more than it saves.
const PARALLEL_BYTES: usize = 16 << 10;

/// Turns strings into an encoder's inputs. Clones share the vocabulary.
#[derive(Clone)]
pub struct Preprocessor {
    pub(crate) tokenizer: Arc<Tokenizer>,
    pub(crate) config: PreprocessorConfig,
    pub(crate) fingerprint: Arc<str>,
    /// What goes before the first text of each row. Only an embedder chooses one.
    pub(crate) prompt: Option<Arc<str>>,
    notices: Arc<Notices>,
    expects_masks: bool,
}

/// The ids that have a role, under TF Hub's names. A token that the vocabulary lacks has no id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpecialTokens {
    /// `[CLS]` or `<s>`.
    pub start_of_sequence_id: Option<i32>,
    /// `[SEP]` or `</s>`.
    pub end_of_segment_id: Option<i32>,
    /// `[PAD]` or `<pad>`.
    pub padding_id: Option<i32>,
    /// `[MASK]` or `<mask>`.
    pub mask_id: Option<i32>,
    /// One more than the largest id.
    pub vocab_size: usize,
}

impl Preprocessor {
    /// Loads the preprocessor of a model: a folder, a `.tar.gz`, a URL, or a name on huggingface.co.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(handle, &Hub::new())
    }

    /// Like [`load`](Self::load), through a `hub` that may be offline, or have its own cache or endpoint.
    pub fn load_with(handle: impl AsRef<Path>, hub: &Hub) -> Result<Self, Error> {
        load_part(fetch_preprocessor(hub, handle)?)
    }

    /// Changes how segments share a row that is too short for them.
    #[must_use]
    pub fn with_truncator(mut self, truncator: Truncator) -> Self {
        self.config.truncator = truncator;
        self
    }

    /// Keeps `[SEP]`, `<s>` and the other special tokens as text where a text spells them out.
    ///
    /// Otherwise a model from Hugging Face reads them as the tokens themselves, and a warning says so.
    #[must_use]
    pub fn split_special_tokens(mut self) -> Self {
        self.config.split_special_tokens = true;
        self
    }

    /// Cuts each text into words and pieces. Nothing is added, and nothing is truncated.
    pub fn tokenize(&self, texts: &[impl AsRef<str>]) -> Result<Tokenized, Error> {
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let tokenize = |(row, text): (usize, &&str)| {
            self.tokenizer
                .tokenize(text, self.config.split_special_tokens)
                .map_err(|cause| Error::Tokenize { row, reason: cause.to_string() })
        };
        let rows: Vec<_> = if texts.len() > 1
            && texts.iter().map(|text| text.len()).sum::<usize>() >= PARALLEL_BYTES
        {
            texts.par_iter().enumerate().map(tokenize).collect::<Result<_, _>>()?
        } else {
            texts.iter().enumerate().map(tokenize).collect::<Result<_, _>>()?
        };
        let ids = self.config.special_ids;
        let expected = ids.mask.filter(|_| self.expects_masks);
        for (text, tokens) in texts.iter().zip(&rows) {
            if !self.config.split_special_tokens {
                self.notices.check_special_tokens(&self.tokenizer, text, tokens, expected);
            }
            self.notices.check_casing(&self.tokenizer, text, tokens, ids.unknown);
        }
        Ok(Tokenized { rows, fingerprint: Some(self.fingerprint.clone()) })
    }

    /// The ids that have a role in packing and masking.
    pub fn special_tokens(&self) -> SpecialTokens {
        let ids = self.config.special_ids;
        SpecialTokens {
            start_of_sequence_id: ids.start_of_sequence,
            end_of_segment_id: ids.end_of_segment,
            padding_id: ids.padding,
            mask_id: ids.mask,
            vocab_size: self.config.vocab_size,
        }
    }

    /// The id of text that the vocabulary cannot spell.
    pub fn unknown_id(&self) -> Option<i32> {
        self.config.special_ids.unknown
    }

    /// The vocabulary's entry for `id`, such as `##ing`.
    pub fn id_to_token(&self, id: i32) -> Option<String> {
        self.tokenizer.id_to_token(id)
    }

    /// The id of a vocabulary entry.
    pub fn token_to_id(&self, token: &str) -> Option<i32> {
        self.tokenizer.token_to_id(token)
    }

    /// The length that [`preprocess`](Self::preprocess) packs to.
    pub fn default_seq_length(&self) -> usize {
        self.config.default_seq_length
    }

    /// The longest row that the model accepts.
    pub fn max_seq_length(&self) -> usize {
        self.config.max_seq_length
    }

    /// A digest of all that decides which ids a text gets. An encoder refuses inputs that have another.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}

impl fmt::Debug for Preprocessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Preprocessor");
        fields
            .field("config", &self.config)
            .field("fingerprint", &self.fingerprint)
            .finish_non_exhaustive()
    }
}

/// The settings in force. It is no method, so that the facade does not export it.
pub fn config_of(preprocessor: &Preprocessor) -> &PreprocessorConfig {
    &preprocessor.config
}

/// Builds the preprocessor that an opened part holds. It is no method, so that the facade does not export it.
pub fn load_part(part: Part) -> Result<Preprocessor, Error> {
    load_part_with(part, |_| {})
}

/// [`load_part`], with settings that `adjust` has changed.
pub fn load_part_with(
    part: Part,
    adjust: impl FnOnce(&mut PreprocessorConfig),
) -> Result<Preprocessor, Error> {
    let mut files = PreprocessorFiles::read(&part)?;
    adjust(&mut files.config);
    let tokenizer = Tokenizer::new(&files).map_err(|cause| Error::InvalidTokenizer {
        file: part.dir().join(TOKENIZER_FILE),
        reason: cause.to_string(),
    })?;
    Ok(Preprocessor {
        notices: Notices::new(&tokenizer, &files.config).into(),
        tokenizer: tokenizer.into(),
        fingerprint: files.fingerprint().into(),
        config: files.config,
        prompt: None,
        expects_masks: false,
    })
}

/// Saves `preprocessor`, which was loaded from `part`, in `dir`. Any settings that were changed since are kept.
pub fn save_part(preprocessor: &Preprocessor, part: &Part, dir: &Path) -> Result<(), Error> {
    let files = PreprocessorFiles::read(part)?;
    Ok(match files.config == preprocessor.config {
        true => PartWriter::copy(part, dir),
        false => PreprocessorFiles { config: preprocessor.config.clone(), ..files }.write(dir),
    }?)
}

/// `preprocessor`, whose warnings no longer quote the text that caused them.
pub fn without_quoting(preprocessor: Preprocessor) -> Preprocessor {
    let notices = Notices::new(&preprocessor.tokenizer, &preprocessor.config).without_quoting();
    Preprocessor { notices: notices.into(), ..preprocessor }
}

/// `preprocessor`, which no longer warns of a mask token in a text.
pub fn expecting_masks(preprocessor: Preprocessor) -> Preprocessor {
    Preprocessor { expects_masks: true, ..preprocessor }
}

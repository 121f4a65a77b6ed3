use diptych_error::ErrorKind;

/// Why a preprocessor could not be loaded, or text could not be tokenized or packed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The handle could not be resolved.
    #[error(transparent)]
    Hub(#[from] diptych_hub::Error),
    /// The saved preprocessor could not be read.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// The saved tokenizer does not load.
    #[error("{}: {reason}\nhelp: import the model again", file.display())]
    #[non_exhaustive]
    InvalidTokenizer {
        /// The tokenizer's file.
        file: std::path::PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The tokenizer failed on a text.
    #[error(
        "row {row} cannot be tokenized: {reason}\nhelp: use a tokenizer whose vocabulary has an unknown token"
    )]
    #[non_exhaustive]
    Tokenize {
        /// The text's place in the batch, from 0.
        row: usize,
        /// The tokenizer's reason.
        reason: String,
    },
    /// Packing needs a token that the vocabulary lacks.
    #[error(
        "the vocabulary has no {role} token\nhelp: name it as `{setting}` in tokenizer_config.json, and import the model again"
    )]
    #[non_exhaustive]
    MissingSpecialToken {
        /// What the token is for.
        role: &'static str,
        /// Its name in Hugging Face's settings.
        setting: &'static str,
    },
    /// There is nothing to pack.
    #[error("there are no segments to pack\nhelp: pass at least one result of `tokenize`")]
    NoSegments,
    /// The segments have different numbers of rows.
    #[error(
        "segment {segment} has {found} rows, but segment 0 has {expected}\nhelp: give every segment one text per row; an empty text will do"
    )]
    #[non_exhaustive]
    UnequalBatches {
        /// The segment's index.
        segment: usize,
        /// Its rows.
        found: usize,
        /// The first segment's rows.
        expected: usize,
    },
    /// The length cannot hold even the special tokens.
    #[error(
        "a sequence length of {seq_length} cannot hold the {minimum} special tokens\nhelp: ask for a length above {minimum}"
    )]
    #[non_exhaustive]
    SeqLengthTooShort {
        /// The length asked for.
        seq_length: usize,
        /// The number of special tokens.
        minimum: usize,
    },
    /// The length is beyond the encoder's position table.
    #[error(
        "a sequence length of {seq_length} is beyond this model's limit of {maximum}\nhelp: ask for {maximum} or less"
    )]
    #[non_exhaustive]
    SeqLengthTooLong {
        /// The length asked for.
        seq_length: usize,
        /// The model's limit.
        maximum: usize,
    },
    /// A segment came from another preprocessor.
    #[error(
        "segment {segment} was tokenized by another preprocessor, whose ids mean other things\nhelp: tokenize and pack with the same one"
    )]
    #[non_exhaustive]
    ForeignSegment {
        /// The segment's index.
        segment: usize,
    },
    /// An edited or raw id is not in the vocabulary.
    #[error(
        "segment {segment}, row {row}: the id {id} is outside the vocabulary of {vocab_size}\nhelp: use ids from this preprocessor's vocabulary"
    )]
    #[non_exhaustive]
    IdOutOfRange {
        /// The segment's index.
        segment: usize,
        /// The row's index.
        row: usize,
        /// The id.
        id: i32,
        /// The size of the vocabulary.
        vocab_size: usize,
    },
    /// Raw tensors differ in shape.
    #[error(
        "{name} has shape {found:?}, but input_word_ids has {expected:?}\nhelp: give all three the shape [batch, seq_length]"
    )]
    #[non_exhaustive]
    UnequalShapes {
        /// The tensor's name.
        name: &'static str,
        /// Its shape.
        found: (usize, usize),
        /// The shape of the word ids.
        expected: (usize, usize),
    },
    /// A raw mask holds something other than 0 and 1.
    #[error(
        "input_mask has {value} in row {row}, at position {position}\nhelp: use 1 for tokens and 0 for padding"
    )]
    #[non_exhaustive]
    InvalidMask {
        /// The row's index.
        row: usize,
        /// The place in the row.
        position: usize,
        /// What is there.
        value: i32,
    },
    /// An id to decode is not in the vocabulary.
    #[error(
        "the id {id} is outside the vocabulary of {vocab_size}\nhelp: use ids from this model's vocabulary, which start at 0"
    )]
    #[doc(hidden)]
    #[non_exhaustive]
    UnknownId {
        /// The id.
        id: i32,
        /// The size of the vocabulary.
        vocab_size: usize,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Hub(error) => error.kind(),
            Self::Artifact(error) => error.kind(),
            Self::InvalidTokenizer { .. } => ErrorKind::DamagedModel,
            Self::MissingSpecialToken { .. } => ErrorKind::WrongModel,
            Self::SeqLengthTooShort { .. } | Self::SeqLengthTooLong { .. } => ErrorKind::BadSetting,
            Self::Tokenize { .. }
            | Self::NoSegments
            | Self::UnequalBatches { .. }
            | Self::ForeignSegment { .. }
            | Self::IdOutOfRange { .. }
            | Self::UnknownId { .. }
            | Self::UnequalShapes { .. }
            | Self::InvalidMask { .. } => ErrorKind::BadInput,
        }
    }
}

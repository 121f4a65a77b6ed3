use std::path::PathBuf;

use diptych_error::ErrorKind;

use crate::{Engine, Feature, Output};

/// Why an encoder could not be loaded or run. Rows and positions count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The handle gave no model.
    #[error(transparent)]
    Hub(#[from] diptych_hub::Error),

    /// The model's files are damaged, or are not an encoder's.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),

    /// Text could not be turned into inputs.
    #[error(transparent)]
    Preprocessor(#[from] diptych_preprocessor::Error),

    /// The engine's library is missing or damaged.
    #[cfg(feature = "hub")]
    #[error(transparent)]
    Runtime(#[from] diptych_runtimes::RuntimeError),

    /// The engine failed.
    #[error(transparent)]
    Engine(#[from] diptych_graph::EngineError),

    /// The program was built without the engine.
    #[error(
        "this program was built without the {engine} engine\n\
         help: turn on the Cargo feature `{engine}` of diptych"
    )]
    #[non_exhaustive]
    EngineNotBuilt { engine: Engine },

    /// The engine cannot do what the other options ask.
    #[error("the {engine} engine cannot {request}\nhelp: {remedy}")]
    #[non_exhaustive]
    Unsupported { engine: Engine, request: &'static str, remedy: &'static str },

    /// No engine, device, precision or output has this name.
    #[error("there is no {what} called {name:?}\nhelp: choose one of {known}")]
    #[non_exhaustive]
    UnknownName { what: &'static str, name: String, known: String },

    /// The model has no prompt of this name.
    #[error(
        "the model has no prompt called {name:?}; it has {known}\n\
         help: choose one that it has, or give the text with --prompt (`Embedder::with_prompt` in Rust)"
    )]
    #[non_exhaustive]
    UnknownPrompt { name: String, known: String },

    /// An embedding cannot be cut to this many numbers.
    #[error(
        "cannot keep {dimensions} dimensions of an embedding that has {width}\nhelp: ask for 1 to {width}"
    )]
    #[non_exhaustive]
    InvalidDimensions { dimensions: usize, width: usize },

    /// A prompt fills the row by itself.
    #[error(
        "the prompt leaves no room for a text in a row of {length} tokens\n\
         help: shorten the prompt, or raise the sequence length"
    )]
    #[non_exhaustive]
    PromptTooLong { length: usize },

    /// The encoder has no variable of this name.
    #[error("the encoder has no variable {name:?}\nhelp: `diptych inspect` lists its variables")]
    #[non_exhaustive]
    UnknownVariable { name: String },

    /// The inputs come from a preprocessor other than the encoder's.
    #[error(
        "the preprocessor does not match the encoder: its fingerprint is {found}, not {expected}, so \
         their vocabularies or text normalization differ\n\
         help: load both from the same model"
    )]
    #[non_exhaustive]
    WrongPreprocessor { expected: String, found: String },

    /// A row is longer than the position table allows.
    #[error(
        "the inputs are {length} tokens long, but the encoder takes at most {limit}\n\
         help: pack them to a length of {limit} or less"
    )]
    #[non_exhaustive]
    TooLong { length: usize, limit: usize },

    /// A word id is beyond the word table.
    #[error(
        "row {row}, position {position}: the word id {id} is outside the encoder's vocabulary of \
         {vocab_size}\nhelp: make the ids with this model's own preprocessor"
    )]
    #[non_exhaustive]
    WordIdOutOfRange { row: usize, position: usize, id: i32, vocab_size: usize },

    /// A type id is beyond the type table.
    #[error(
        "row {row}, position {position}: the type id {id} is outside the encoder's table of \
         {type_count}\nhelp: pack fewer segments, or use type ids from 0 to {}", type_count - 1
    )]
    #[non_exhaustive]
    TypeIdOutOfRange { row: usize, position: usize, id: i32, type_count: usize },

    /// A row has more word ids than type ids, or fewer.
    #[error(
        "row {row} has {word_ids} word ids but {type_ids} type ids\nhelp: give each token one of each"
    )]
    #[non_exhaustive]
    UnequalRow { row: usize, word_ids: usize, type_ids: usize },

    /// A row has no tokens.
    #[error("row {row} has no tokens\nhelp: leave it out, or set input_mask to 1 on its tokens")]
    #[non_exhaustive]
    EmptyRow { row: usize },

    /// A row has padding before a token.
    #[error(
        "row {row}, position {position}: input_mask is 1 after a 0\n\
         help: put each row's tokens first and all of its padding after them"
    )]
    #[non_exhaustive]
    PaddingBeforeToken { row: usize, position: usize },

    /// `pooled_output` was asked of a checkpoint that has no weights for it.
    #[error(
        "this encoder has no pooled_output, because its checkpoint has no pooler\n\
         help: use the output `default`, which pools sequence_output"
    )]
    NoPooler,

    /// An output was asked of a custom backbone that does not compute it.
    #[error(
        "this encoder has no {output}: its backbone offers {offered}\n\
         help: ask for an output that it has, or compute this one in the backbone and add it to its spec"
    )]
    #[non_exhaustive]
    MissingOutput { output: Output, offered: String },

    /// An output was read that had not been asked for.
    #[error("{output} was not computed\nhelp: ask for it with `Encoder::encode_outputs`")]
    #[non_exhaustive]
    NotComputed { output: Output },

    /// A head reads what its backbone does not compute.
    #[error(
        "the {kind} head needs {feature}, but the backbone offers only {offered}\n\
         help: use a checkpoint that has the weights for it, or a head that reads another tensor"
    )]
    #[non_exhaustive]
    MissingFeature { kind: &'static str, feature: Feature, offered: String },

    /// A head's or a backbone's layers do not fit each other, or its config makes no sense.
    #[error(
        "the {kind} {part} cannot be built: {problem}\nhelp: correct its config, or its declaration"
    )]
    #[non_exhaustive]
    Misdeclared { part: &'static str, kind: &'static str, problem: String },

    /// A part is of a kind that another program defined.
    #[error(
        "{} is of the kind {kind:?}, which this program does not know\n\
         help: load it with the program that defines that kind", dir.display()
    )]
    #[non_exhaustive]
    UnknownKind { dir: PathBuf, kind: String },

    /// A SavedModel does not follow the text API, or does not go with its preprocessor.
    #[error("{}: {problem}\nhelp: {remedy}", model.display())]
    #[non_exhaustive]
    UnfitSavedModel { model: PathBuf, problem: String, remedy: &'static str },

    /// The training job that this model belongs to was asked to stop.
    #[error("the job was asked to stop\nhelp: resume it")]
    Stopped,
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Hub(error) => error.kind(),
            Self::Artifact(error) => error.kind(),
            Self::Preprocessor(error) => error.kind(),
            #[cfg(feature = "hub")]
            Self::Runtime(error) => error.kind(),
            Self::Engine(error) => error.kind(),
            Self::EngineNotBuilt { .. } => ErrorKind::MissingRuntime,
            Self::Unsupported { .. }
            | Self::UnknownName { .. }
            | Self::UnknownPrompt { .. }
            | Self::InvalidDimensions { .. }
            | Self::PromptTooLong { .. }
            | Self::UnknownVariable { .. }
            | Self::NotComputed { .. }
            | Self::Misdeclared { .. } => ErrorKind::BadSetting,
            Self::WrongPreprocessor { .. }
            | Self::NoPooler
            | Self::MissingOutput { .. }
            | Self::MissingFeature { .. }
            | Self::UnknownKind { .. }
            | Self::UnfitSavedModel { .. } => ErrorKind::WrongModel,
            Self::TooLong { .. }
            | Self::WordIdOutOfRange { .. }
            | Self::TypeIdOutOfRange { .. }
            | Self::UnequalRow { .. }
            | Self::EmptyRow { .. }
            | Self::PaddingBeforeToken { .. } => ErrorKind::BadInput,
            Self::Stopped => ErrorKind::Stopped,
        }
    }
}

#[doc(hidden)]
impl From<diptych_graph::Error> for Error {
    fn from(error: diptych_graph::Error) -> Self {
        match error {
            diptych_graph::Error::Weights(error) => error.into(),
            diptych_graph::Error::Engine(error) => error.into(),
        }
    }
}

#[doc(hidden)]
impl From<diptych_native::Error> for Error {
    fn from(error: diptych_native::Error) -> Self {
        match error {
            diptych_native::Error::Weights(error) => error.into(),
            other => {
                let kind = other.kind();
                diptych_graph::EngineError::new("native", "start", other).with_kind(kind).into()
            }
        }
    }
}

// Other crates refuse the same things, in the same words.
#[doc(hidden)]
impl Error {
    pub fn unless_paired(expected: &str, found: &str) -> Result<(), Self> {
        if expected == found {
            return Ok(());
        }
        Err(Self::WrongPreprocessor { expected: expected.into(), found: found.into() })
    }

    pub fn unknown_kind(part: &diptych_artifact::Part) -> Self {
        Self::UnknownKind { dir: part.dir().to_owned(), kind: part.kind().to_owned() }
    }

    pub fn prompt_too_long(length: usize) -> Self {
        Self::PromptTooLong { length }
    }

    pub fn unknown_variable(name: &str) -> Self {
        Self::UnknownVariable { name: name.into() }
    }
}

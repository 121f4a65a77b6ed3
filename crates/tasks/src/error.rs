use std::path::PathBuf;

use diptych_data::Place;
use diptych_error::ErrorKind;
use diptych_rows::LabelError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why texts could not be classified, tagged or filled. Each message ends with a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),

    #[error(transparent)]
    Preprocessor(#[from] diptych_preprocessor::Error),

    #[error(transparent)]
    Encoder(#[from] diptych_encoder::Error),

    #[error(transparent)]
    Data(#[from] diptych_data::Error),

    #[error(transparent)]
    Trainer(#[from] diptych_trainer::Error),

    #[error(transparent)]
    Stream(diptych_stream::Error),

    /// A [`Predictor`](crate::Predictor) that answers questions failed.
    #[error(transparent)]
    Answering(#[from] diptych_qa::Error),

    #[error(
        "{place}: the label {label:?} is not one of {known}\nhelp: correct it, skip such records with --skip-invalid, or list the labels in --labels: every one to train on, or the names of a file's numbers (`skip_invalid` and `labels` in Rust)"
    )]
    #[non_exhaustive]
    UnknownLabel { place: Place, label: String, known: String },

    #[error("{place}: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidRecord { place: Place, problem: String, remedy: &'static str },

    #[error("{file}: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidFile { file: String, problem: String, remedy: &'static str },

    #[error("{name} is {value}\nhelp: set it to {allowed}")]
    #[non_exhaustive]
    InvalidSetting { name: &'static str, value: String, allowed: String },

    #[error("this model cannot {request}: {reason}\nhelp: {remedy}")]
    #[non_exhaustive]
    Unsupported { request: &'static str, reason: String, remedy: &'static str },

    #[error("the text has no {mask}\nhelp: put one in the place of each token to predict")]
    #[non_exhaustive]
    NoMask { mask: String },

    #[error(
        "a logit is infinite or not a number\n\
         help: the model's weights may have diverged in training; use an earlier checkpoint"
    )]
    NonFiniteLogits,

    #[error(
        "an embedding has a value that is infinite or not a number\n\
         help: the model's weights may have diverged in training; use an earlier checkpoint"
    )]
    NonFiniteEmbedding,

    #[error("the output would replace the input {}\nhelp: write to another folder", path.display())]
    #[non_exhaustive]
    OutputIsInput { path: PathBuf },
}

/// A file that cannot be written is the same error, whether or not it is a job's journal.
impl From<diptych_stream::Error> for Error {
    fn from(error: diptych_stream::Error) -> Self {
        match error {
            diptych_stream::Error::File(error) => Self::Artifact(error),
            error => Self::Stream(error),
        }
    }
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Artifact(error) => error.kind(),
            Self::Preprocessor(error) => error.kind(),
            Self::Encoder(error) => error.kind(),
            Self::Data(error) => error.kind(),
            Self::Trainer(error) => error.kind(),
            Self::Stream(error) => error.kind(),
            Self::Answering(error) => error.kind(),
            Self::UnknownLabel { .. }
            | Self::InvalidRecord { .. }
            | Self::InvalidFile { .. }
            | Self::NoMask { .. } => ErrorKind::BadInput,
            Self::InvalidSetting { .. } | Self::OutputIsInput { .. } => ErrorKind::BadSetting,
            Self::Unsupported { .. } => ErrorKind::WrongModel,
            Self::NonFiniteLogits | Self::NonFiniteEmbedding => ErrorKind::DamagedModel,
        }
    }

    pub(crate) fn record(
        file: &str,
        line: usize,
        problem: impl Into<String>,
        remedy: &'static str,
    ) -> Self {
        Self::InvalidRecord { place: Place::line(file, line), problem: problem.into(), remedy }
    }

    pub(crate) fn file(file: &str, problem: impl Into<String>, remedy: &'static str) -> Self {
        Self::InvalidFile { file: file.to_owned(), problem: problem.into(), remedy }
    }

    /// Refuses the setting `name` unless its value is `valid`.
    pub(crate) fn unless(
        valid: bool,
        name: &'static str,
        value: impl ToString,
        allowed: impl ToString,
    ) -> Result<()> {
        if valid {
            return Ok(());
        }
        Err(Self::InvalidSetting { name, value: value.to_string(), allowed: allowed.to_string() })
    }

    /// Refuses the setting `name` if it `is_set`, since for this `reason` it would have no effect.
    pub(crate) fn if_set(is_set: bool, name: &'static str, reason: &str) -> Result<()> {
        Self::unless(!is_set, name, "set", format_args!("nothing, since {reason}"))
    }
}

impl From<LabelError> for Error {
    fn from(error: LabelError) -> Self {
        match error {
            LabelError::InvalidNames { names } => Self::InvalidSetting {
                name: "labels",
                value: format!("{names:?}"),
                allowed: "two or more different names".into(),
            },
            LabelError::Unknown { place, label, known } => {
                Self::UnknownLabel { place, label, known }
            }
            LabelError::InvalidRecord { place, problem, remedy } => {
                Self::InvalidRecord { place, problem, remedy }
            }
        }
    }
}

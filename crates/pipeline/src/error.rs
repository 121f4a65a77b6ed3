use diptych_data::Place;
use diptych_error::ErrorKind;
use diptych_rows::{LabelError, WindowError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pipeline could not start, or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Data(#[from] diptych_data::Error),

    #[error(transparent)]
    Preprocessor(#[from] diptych_preprocessor::Error),

    #[error(transparent)]
    Labels(#[from] diptych_tasks::Error),

    #[error(transparent)]
    Windows(#[from] diptych_qa::Error),

    #[error("{place}: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidRecord { place: Place, problem: String, remedy: &'static str },

    #[error(
        "{file}: every record was left out\nhelp: see the warnings; a file without labels needs no --task, or --no-labels (`texts` or `windows` in Rust)"
    )]
    #[non_exhaustive]
    NothingLeft { file: String },

    #[error("a row has no room for a word\nhelp: ask for a length of {least} or more")]
    #[non_exhaustive]
    NoRoom { least: usize },

    #[error("{name} is 0\nhelp: set it to 1 or more")]
    #[non_exhaustive]
    ZeroSetting { name: &'static str },

    #[error("the batch has no {kind} called {name:?}\nhelp: it has {known}")]
    #[non_exhaustive]
    UnknownFeature { kind: &'static str, name: String, known: String },

    #[error("a thread could not be started: {cause}\nhelp: ask for fewer threads")]
    #[non_exhaustive]
    Threads {
        #[source]
        cause: std::io::Error,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Data(error) => error.kind(),
            Self::Preprocessor(error) => error.kind(),
            Self::Labels(error) => error.kind(),
            Self::Windows(error) => error.kind(),
            Self::InvalidRecord { .. } | Self::NothingLeft { .. } => ErrorKind::BadInput,
            Self::NoRoom { .. } | Self::ZeroSetting { .. } | Self::UnknownFeature { .. } => {
                ErrorKind::BadSetting
            }
            Self::Threads { .. } => ErrorKind::Io,
        }
    }
}

impl From<LabelError> for Error {
    fn from(error: LabelError) -> Self {
        match error {
            LabelError::InvalidNames { .. } => Self::Labels(error.into()),
            LabelError::Unknown { place, label, known } => Self::InvalidRecord {
                place,
                problem: format!("the label `{label}` is not one of {known}"),
                remedy: "correct it, or add it to --labels (`labels` in Rust)",
            },
            LabelError::InvalidRecord { place, problem, remedy } => {
                Self::InvalidRecord { place, problem, remedy }
            }
        }
    }
}

impl From<WindowError> for Error {
    fn from(error: WindowError) -> Self {
        Self::Windows(error.into())
    }
}

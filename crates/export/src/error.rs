use diptych_error::ErrorKind;

/// Why a model could not be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model could not be found or converted.
    #[error(transparent)]
    Hub(#[from] diptych_hub::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// The preprocessor cannot be loaded, or cannot pack rows of the length that was asked for.
    #[error(transparent)]
    Preprocessor(#[from] diptych_preprocessor::Error),
    /// The model's parts do not fit together.
    #[error(transparent)]
    Encoder(#[from] diptych_encoder::Error),
    /// The format has no way to say what the model computes.
    #[error("cannot export the model: {problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    Unsupported {
        /// What the model has.
        problem: String,
        /// What to do instead.
        remedy: &'static str,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Hub(error) => error.kind(),
            Self::Artifact(error) => error.kind(),
            Self::Preprocessor(error) => error.kind(),
            Self::Encoder(error) => error.kind(),
            Self::Unsupported { .. } => ErrorKind::WrongModel,
        }
    }

    pub(crate) fn unsupported(problem: impl ToString, remedy: &'static str) -> Self {
        Self::Unsupported { problem: problem.to_string(), remedy }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

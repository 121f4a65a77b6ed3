use std::io;

use diptych_error::ErrorKind;

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Model(#[from] diptych_tasks::Error),

    #[cfg(feature = "search")]
    #[error(transparent)]
    Index(#[from] diptych_search::Error),

    #[error("{problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidSetting { problem: String, remedy: &'static str },

    #[error(
        "the server cannot {action}: {cause}\nhelp: check the limits on open files and threads"
    )]
    #[non_exhaustive]
    System {
        action: &'static str,
        #[source]
        cause: io::Error,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Model(error) => error.kind(),
            #[cfg(feature = "search")]
            Self::Index(error) => error.kind(),
            Self::InvalidSetting { .. } => ErrorKind::BadSetting,
            Self::System { .. } => ErrorKind::Io,
        }
    }

    pub(crate) fn setting(problem: impl Into<String>, remedy: &'static str) -> Self {
        Self::InvalidSetting { problem: problem.into(), remedy }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}

impl From<diptych_encoder::Error> for Error {
    fn from(error: diptych_encoder::Error) -> Self {
        Self::Model(error.into())
    }
}

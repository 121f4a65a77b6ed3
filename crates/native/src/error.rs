use diptych_error::ErrorKind;

/// Why a model could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A weight is missing, damaged or of the wrong shape.
    #[error(transparent)]
    Weights(#[from] diptych_artifact::Error),
    /// The caller asked for no threads.
    #[error("cannot compute on 0 threads\nhelp: ask for at least 1, or leave the number unset")]
    NoThreads,
    /// The operating system refused a thread.
    #[error("cannot start {threads} threads: {cause}\nhelp: ask for fewer threads")]
    Threads {
        /// How many were wanted.
        threads: usize,
        /// What the operating system said.
        #[source]
        cause: rayon::ThreadPoolBuildError,
    },
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Weights(error) => error.kind(),
            Self::NoThreads => ErrorKind::BadSetting,
            Self::Threads { .. } => ErrorKind::Engine,
        }
    }
}

use std::io;
use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;

use crate::Runtime;

/// Why a runtime could not be found or installed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum RuntimeError {
    /// The runtime is nowhere.
    #[error("the {runtime} runtime is not installed\nhelp: {}", runtime.remedy())]
    #[non_exhaustive]
    Missing { runtime: Runtime },

    /// The copy in the cache is not what was installed.
    #[error(
        "{}: the {runtime} runtime is damaged: {cause}\n\
         help: run `diptych runtime install {runtime}`", file.display()
    )]
    #[non_exhaustive]
    Damaged { runtime: Runtime, file: PathBuf, cause: String, source: io::Error },

    /// `$TENSORFLOW_DIR` names a folder without the library.
    #[error(
        "{}: TENSORFLOW_DIR names this folder, which holds no TensorFlow library\n\
         help: point it at a folder with libtensorflow.so or libtensorflow_cc.so.2, or unset it",
        folder.display()
    )]
    #[non_exhaustive]
    WrongFolder { folder: PathBuf },

    /// No wheel is pinned for this machine.
    #[error(
        "Diptych installs the {runtime} runtime only on x86-64 Linux\n\
         help: run `pip install {package}` in the active Python, where Diptych will find it"
    )]
    #[non_exhaustive]
    UnsupportedPlatform { runtime: Runtime, package: &'static str },

    /// pip is absent, or failed.
    #[error(
        "pip could not fetch {wheel}: {cause}\n\
         help: mend pip, or get that file elsewhere and run \
         `diptych runtime install {runtime} --from FILE` (`Runtime::install_from` in Rust)"
    )]
    #[non_exhaustive]
    Download { runtime: Runtime, wheel: &'static str, cause: String, source: Option<io::Error> },

    /// A wheel is damaged, or is not this runtime's.
    #[error("{}: {cause}\nhelp: download {expected}, and try again", wheel.display())]
    #[non_exhaustive]
    BadWheel { wheel: PathBuf, cause: String, expected: &'static str, source: Option<io::Error> },

    /// The cache could not be written.
    #[error(
        "{}: {cause}\nhelp: free some space, or set DIPTYCH_CACHE to a folder that you can write to",
        path.display()
    )]
    #[non_exhaustive]
    Io {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
}

diptych_error::impl_reason_and_remedy!(RuntimeError);

impl RuntimeError {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Missing { .. }
            | Self::Damaged { .. }
            | Self::WrongFolder { .. }
            | Self::UnsupportedPlatform { .. } => ErrorKind::MissingRuntime,
            Self::Download { .. } => ErrorKind::Network,
            Self::BadWheel { .. } => ErrorKind::BadInput,
            Self::Io { .. } => ErrorKind::Io,
        }
    }
}

/// Names the file in an error from writing to the cache.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> RuntimeError {
    move |cause| RuntimeError::Io { path: path.to_owned(), cause }
}

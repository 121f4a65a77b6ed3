use std::io;
use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;

/// Why an artifact could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to read or write a file.
    #[error("cannot {action} {}: {cause}\nhelp: {}", path.display(), io_remedy(cause))]
    Io {
        /// What was being done, such as `read`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },
    /// A file is missing, or is not what was saved.
    #[error(
        "{} is damaged: {problem}\nhelp: restore it from a copy, or import the model again",
        file.display()
    )]
    Damaged {
        /// The file.
        file: PathBuf,
        /// What was found.
        problem: String,
    },
    /// A later version of Diptych saved the part.
    #[error(
        "{} has format version {found}, and this Diptych reads versions up to {supported}\n\
         help: upgrade Diptych, or import the original model with this version",
        file.display()
    )]
    NewerFormat {
        /// The manifest.
        file: PathBuf,
        /// The version that it declares.
        found: u64,
        /// The newest version that this build reads.
        supported: u64,
    },
    /// The part is not of the kind that was asked for.
    #[error(
        "{} is a part of kind {found:?}, not {expected:?}\n\
         help: name the model's folder, or the folder of its {expected} part",
        dir.display()
    )]
    WrongKind {
        /// The part's folder.
        dir: PathBuf,
        /// The kind that was asked for.
        expected: String,
        /// The kind in its manifest.
        found: String,
    },
    /// A configuration describes nothing that can be built.
    #[error(
        "{}: the configuration is invalid: {problem}\n\
         help: correct the original model and import it again; if a newer Diptych saved it, upgrade",
        file.display()
    )]
    InvalidConfig {
        /// The file that holds it.
        file: PathBuf,
        /// The setting, and what is wrong with it.
        problem: String,
    },
    /// The model needs a weight that its file lacks.
    #[error("the weight {name} is missing\nhelp: import the model again")]
    MissingWeight {
        /// The weight's name.
        name: String,
    },
    /// A weight does not have the shape that the configuration implies.
    #[error(
        "the weight {name} has shape {found:?}, but the model needs {expected:?}\n\
         help: use parts that come from the same model"
    )]
    WrongShape {
        /// The weight's name.
        name: String,
        /// The shape that was asked for.
        expected: Vec<usize>,
        /// The shape that it has.
        found: Vec<usize>,
    },
    /// Saving would overwrite something.
    #[error(
        "{} already exists and is not an empty folder\nhelp: remove it, or choose another place",
        path.display()
    )]
    Occupied {
        /// The destination.
        path: PathBuf,
    },
    /// What was handed to a writer would not load again.
    #[error("cannot save {}: {problem}\nhelp: correct that and save again", path.display())]
    InvalidSave {
        /// The destination.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { .. } => ErrorKind::Io,
            Self::Damaged { .. }
            | Self::InvalidConfig { .. }
            | Self::MissingWeight { .. }
            | Self::WrongShape { .. } => ErrorKind::DamagedModel,
            Self::NewerFormat { .. } | Self::WrongKind { .. } => ErrorKind::WrongModel,
            Self::Occupied { .. } => ErrorKind::BadSetting,
            Self::InvalidSave { .. } => ErrorKind::BadInput,
        }
    }

    /// For `map_err`: names the action and the path of a failed system call.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(file: &Path, problem: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn invalid_save(path: &Path, problem: impl ToString) -> Self {
        Self::InvalidSave { path: path.to_owned(), problem: problem.to_string() }
    }

    /// A file that belongs to a part is damage if absent, and an I/O failure otherwise.
    pub(crate) fn unreadable(file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::NotFound => Self::damaged(file, "the file is missing"),
            io::ErrorKind::UnexpectedEof => Self::damaged(file, "the file ends too soon"),
            io::ErrorKind::FileTooLarge => Self::damaged(file, cause),
            _ => Self::io("read", file)(cause),
        }
    }
}

fn io_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some disk space",
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            "check its permissions, or choose another place"
        }
        _ => "check the path",
    }
}

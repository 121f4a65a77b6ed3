use std::io;
use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an index could not be built, opened or searched. Each message ends with a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),

    #[error(transparent)]
    Data(#[from] diptych_data::Error),

    /// Its cause is of a type that the facade does not export. Use [`Error::kind`] and the message.
    #[doc(hidden)]
    #[error(transparent)]
    Documents(diptych_documents::Error),

    #[error(transparent)]
    Encoder(#[from] diptych_encoder::Error),

    #[error(transparent)]
    Answering(#[from] diptych_qa::Error),

    #[error(transparent)]
    Reranking(#[from] diptych_tasks::Error),

    #[error(transparent)]
    Stream(#[from] diptych_stream::Error),

    #[error(
        "there is no index at {}: {problem}\n\
         help: build one with `diptych index DOCUMENTS --out INDEX` (`IndexOptions::build` in Rust), and name that INDEX",
        dir.display()
    )]
    #[non_exhaustive]
    NoIndex { dir: PathBuf, problem: &'static str },

    #[error(
        "the index is damaged: {}: {problem}\n\
         help: restore it from a copy, or run `diptych index` on it with --rebuild (`rebuild` in Rust)",
        file.display()
    )]
    #[non_exhaustive]
    Damaged { file: PathBuf, problem: String },

    #[error(
        "the index at {} has format version {found}, and this Diptych reads versions up to {supported}\n\
         help: upgrade Diptych, or index the documents again with this version into another folder",
        dir.display()
    )]
    #[non_exhaustive]
    NewerFormat { dir: PathBuf, found: u64, supported: u64 },

    #[error(
        "{} is not empty, and is not an index\nhelp: name a new folder for the index",
        dir.display()
    )]
    #[non_exhaustive]
    Occupied { dir: PathBuf },

    #[error(
        "another process is updating the index at {}\nhelp: wait for it to finish",
        dir.display()
    )]
    #[non_exhaustive]
    InUse { dir: PathBuf },

    #[error(
        "there is nothing to index in {paths}: {problem}\n\
         help: name text, Markdown, HTML or record files, or folders that hold some; hidden and ignored files \
         need --hidden and --no-ignore (`hidden` and `no_ignore` in Rust)"
    )]
    #[non_exhaustive]
    NoDocuments { paths: String, problem: String },

    #[error(
        "the index was built with the embedder {recorded}, and {difference}, so their vectors cannot be compared\n\
         help: use the index's own embedder, or index the documents again with --rebuild (`rebuild` in Rust)"
    )]
    #[non_exhaustive]
    WrongEmbedder { recorded: String, difference: String },

    #[error("the query is empty\nhelp: give the words to search for")]
    EmptyQuery,

    #[error("the query has {bytes} bytes, and the most is {most}\nhelp: shorten it")]
    #[non_exhaustive]
    QueryTooLong { bytes: usize, most: usize },

    #[error("{problem}\nhelp: {remedy}")]
    #[non_exhaustive]
    InvalidSetting { problem: String, remedy: String },

    #[error(
        "the {model} gave a value that is not a finite number\n\
         help: check the model with `diptych inspect`, or compute in f32"
    )]
    #[non_exhaustive]
    NotFinite { model: &'static str },
}

diptych_error::impl_reason_and_remedy!(Error);

/// A bad setting becomes the variant that a caller can match.
#[doc(hidden)]
impl From<diptych_documents::Error> for Error {
    fn from(error: diptych_documents::Error) -> Self {
        match (error.kind(), error.remedy()) {
            (ErrorKind::BadSetting, Some(remedy)) => Self::setting(error.reason(), &remedy),
            _ => Self::Documents(error),
        }
    }
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Artifact(error) => error.kind(),
            Self::Data(error) => error.kind(),
            Self::Documents(error) => error.kind(),
            Self::Encoder(error) => error.kind(),
            Self::Answering(error) => error.kind(),
            Self::Reranking(error) => error.kind(),
            Self::Stream(error) => error.kind(),
            Self::NoIndex { .. }
            | Self::Damaged { .. }
            | Self::NewerFormat { .. }
            | Self::NoDocuments { .. }
            | Self::EmptyQuery
            | Self::QueryTooLong { .. } => ErrorKind::BadInput,
            Self::Occupied { .. } | Self::InvalidSetting { .. } => ErrorKind::BadSetting,
            Self::InUse { .. } => ErrorKind::Io,
            Self::WrongEmbedder { .. } => ErrorKind::WrongModel,
            Self::NotFinite { .. } => ErrorKind::Engine,
        }
    }

    pub(crate) fn setting(problem: impl ToString, remedy: &str) -> Self {
        Self::InvalidSetting { problem: problem.to_string(), remedy: remedy.to_owned() }
    }

    pub(crate) fn damaged(file: &Path, problem: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), problem: problem.to_string() }
    }

    /// For `map_err`: names the action and the path of a failed system call.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| diptych_artifact::Error::io(action, path)(cause).into()
    }

    /// For `map_err`: a library could not write `path`.
    pub(crate) fn unwritten<E: ToString>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::io("write", path)(io::Error::other(cause.to_string()))
    }

    /// For `map_err`: a file that belongs to an index is damage if it is absent, and an I/O failure otherwise.
    pub(crate) fn unreadable(file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::NotFound => Self::damaged(file, "the file is missing"),
            _ => Self::io("read", file)(cause),
        }
    }
}

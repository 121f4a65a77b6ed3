//! Why a folder or a file could not be read.

use std::io;
use std::path::PathBuf;

use diptych_error::ErrorKind;

/// Why a folder or a file could not be read. Each message ends with a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error(
        "{}: cannot read it: {source}\nhelp: check that the path names a file or a folder that you may read",
        .path.display()
    )]
    #[non_exhaustive]
    Io { path: PathBuf, source: io::Error },

    #[error(
        "{}: this is a pipe, a socket or a device\nhelp: save its text in a file, and index that",
        .path.display()
    )]
    #[non_exhaustive]
    NotAFile { path: PathBuf },

    #[error(
        "{}: this is {kind}\nhelp: convert it to UTF-8 text, or name it in .diptychignore",
        .path.display()
    )]
    #[non_exhaustive]
    Binary { path: PathBuf, kind: &'static str },

    /// The first record has no field that is known to hold a text.
    #[error(
        "{}\nhelp: choose the field that holds the text with --text-column (`Columns::text` in Rust), \
         or name the file in .diptychignore if it holds no documents",
        .0.reason()
    )]
    NoText(#[source] diptych_data::Error),

    #[error(
        "{cause}\nhelp: write --glob (`globs` in Rust) as in .gitignore, such as '*.md' or '!drafts/'"
    )]
    #[non_exhaustive]
    InvalidGlob { cause: String },

    #[error(
        "a passage cannot have {words} words\n\
         help: set --passage-words (`passage_words` in Rust) to a number from 1 to {most}"
    )]
    #[non_exhaustive]
    PassageWords { words: usize, most: usize },

    #[error(transparent)]
    Data(#[from] diptych_data::Error),
}

diptych_error::impl_reason_and_remedy!(Error);

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { .. } => ErrorKind::Io,
            Self::NotAFile { .. } | Self::Binary { .. } | Self::NoText(_) => ErrorKind::BadInput,
            Self::InvalidGlob { .. } | Self::PassageWords { .. } => ErrorKind::BadSetting,
            Self::Data(error) => error.kind(),
        }
    }
}

use std::path::PathBuf;

use diptych_error::ErrorKind;

/// Why a tokenizer could not be imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenizerImportError {
    /// The folder has no vocabulary.
    #[error(
        "{}: there is no tokenizer: this model needs {needs}\n\
         help: save the tokenizer there with transformers' `save_pretrained`, \
         or name another model's with `diptych import --preprocessor` (`ImportOptions::preprocessor` in Rust)",
        folder.display()
    )]
    Missing {
        /// The folder that was searched.
        folder: PathBuf,
        /// The files that would do.
        needs: &'static str,
    },
    /// A file could not be read.
    #[error("{}: {cause}\nhelp: check that the file is readable UTF-8 text", file.display())]
    Unreadable {
        /// The file.
        file: PathBuf,
        /// The system's reason.
        #[source]
        cause: std::io::Error,
    },
    /// The files are damaged or contradict each other.
    #[error("{}: {reason}\nhelp: download or save the tokenizer again", path.display())]
    Invalid {
        /// The file at fault, or the folder if several are.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
    /// The tokenizer is sound, but not of a kind that we run.
    #[error(
        "{}: {what} is not supported\nhelp: use a model with a BERT, RoBERTa or XLM-RoBERTa tokenizer",
        folder.display()
    )]
    Unsupported {
        /// The tokenizer's folder.
        folder: PathBuf,
        /// The feature in question.
        what: String,
    },
}

diptych_error::impl_reason_and_remedy!(TokenizerImportError);

impl TokenizerImportError {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreadable { cause, .. } if cause.raw_os_error().is_some() => ErrorKind::Io,
            // The system read the file, but it is too large or not UTF-8.
            Self::Unreadable { .. } | Self::Invalid { .. } => ErrorKind::DamagedModel,
            Self::Missing { .. } | Self::Unsupported { .. } => ErrorKind::WrongModel,
        }
    }
}

pub(super) type Result<T> = std::result::Result<T, TokenizerImportError>;

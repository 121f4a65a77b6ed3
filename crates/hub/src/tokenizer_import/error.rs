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
        "{}: {what} is not supported\n\
         help: use a model with the tokenizer of BERT, RoBERTa, XLM-RoBERTa, ModernBERT, MPNet, DeBERTa-v2, ALBERT \
         or CamemBERT",
        folder.display()
    )]
    Unsupported {
        /// The tokenizer's folder.
        folder: PathBuf,
        /// The feature in question.
        what: String,
    },
    /// The files are sound, but they do not say enough, or do not suit the tokenizer's class.
    #[error("{}: {what} is not supported\nhelp: {remedy}", folder.display())]
    #[non_exhaustive]
    UnsuitableFiles {
        /// The tokenizer's folder.
        folder: PathBuf,
        /// What was found.
        what: String,
        /// What to do.
        remedy: String,
    },
    /// A SentencePiece file could not be read.
    #[error(transparent)]
    SentencePiece(#[from] diptych_formats::ReadError),
}

diptych_error::impl_reason_and_remedy!(TokenizerImportError);

impl TokenizerImportError {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreadable { cause, .. } if cause.raw_os_error().is_some() => ErrorKind::Io,
            // The system read the file, but it is too large or not UTF-8.
            Self::Unreadable { .. } | Self::Invalid { .. } => ErrorKind::DamagedModel,
            Self::Missing { .. } | Self::Unsupported { .. } | Self::UnsuitableFiles { .. } => {
                ErrorKind::WrongModel
            }
            Self::SentencePiece(error) => error.kind(),
        }
    }
}

pub(super) type Result<T> = std::result::Result<T, TokenizerImportError>;

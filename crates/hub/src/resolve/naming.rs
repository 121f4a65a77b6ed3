//! Errors that call a model what the user called it, and not by its place in a cache.

use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;
use diptych_formats::ReadError;

use crate::Error;
use crate::fetch::handle::Handle;
use crate::tokenizer_import::TokenizerImportError;

/// Puts `handle` in the place of `dir` in the path that `error` names, as in `org/name/config.json`.
pub(super) fn with_handle(mut error: Error, dir: &Path, handle: &Handle) -> Error {
    if let Some(path) = path_of(&mut error)
        && let Ok(within) = path.strip_prefix(dir)
    {
        let mut named = PathBuf::from(handle.to_string());
        named.extend(within);
        *path = named;
    }
    error
}

/// For `map_err`, where `handle` may stand for a folder in another program's cache. Damage there keeps its real path,
/// since the user must remove that copy.
pub(super) fn in_folder(handle: &Handle) -> impl FnOnce(Error) -> Error {
    move |error| match handle {
        Handle::Folder { dir, name: Some(_) } if error.kind() != ErrorKind::DamagedModel => {
            with_handle(error, dir, handle)
        }
        _ => error,
    }
}

/// The file or folder of a model that `error` finds fault with. A failure of the system has none.
fn path_of(error: &mut Error) -> Option<&mut PathBuf> {
    match error {
        Error::NotBert { dir: path, .. }
        | Error::UnknownCasing { dir: path }
        | Error::NotAModel { dir: path, .. }
        | Error::InvalidCheckpoint { file: path, .. }
        | Error::Unsupported { file: path, .. }
        | Error::NoWeights { dir: path }
        | Error::MissingTensor { dir: path, .. }
        | Error::MismatchedPair { model: path, .. } => Some(path),
        Error::Unreadable(error) => file_of(error),
        Error::Tokenizer(error) => match error {
            TokenizerImportError::Missing { folder: path, .. }
            | TokenizerImportError::Invalid { path, .. }
            | TokenizerImportError::Unsupported { folder: path, .. }
            | TokenizerImportError::UnsuitableFiles { folder: path, .. } => Some(path),
            TokenizerImportError::SentencePiece(error) => file_of(error),
            TokenizerImportError::Unreadable { file, cause } => {
                cause.raw_os_error().is_none().then_some(file)
            }
        },
        _ => None,
    }
}

fn file_of(error: &mut ReadError) -> Option<&mut PathBuf> {
    match error {
        ReadError::Damaged { file, .. } | ReadError::Unsupported { file, .. } => Some(file),
        _ => None,
    }
}

//! An open file, which is hashed as it is read if it has a digest to match.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Error;
use crate::hashing::FileHasher;
use crate::positioned::read_exact_at;

/// A file that several threads can read at once.
#[derive(Clone, Debug)]
pub(crate) struct OpenFile {
    pub path: PathBuf,
    pub file: Arc<File>,
    pub size: u64,
    /// `None` for a file that is in no part.
    pub hasher: Option<Arc<FileHasher>>,
}

impl OpenFile {
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let read = match &self.hasher {
            Some(hasher) => hasher.read_at(&self.file, offset, buffer),
            None => read_exact_at(&self.file, offset, buffer),
        };
        read.map_err(Error::unreadable(&self.path))
    }
}

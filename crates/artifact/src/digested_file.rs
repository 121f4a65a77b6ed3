//! Writing one file of a part.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, FileDigest};

/// A new file that is hashed as it is written.
#[derive(Debug)]
pub(crate) struct DigestedFile {
    path: PathBuf,
    file: File,
    hasher: blake3::Hasher,
}

impl DigestedFile {
    pub fn create(path: PathBuf) -> Result<Self, Error> {
        let file = File::create_new(&path).map_err(Error::io("create", &path))?;
        Ok(Self { path, file, hasher: blake3::Hasher::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))
    }

    pub fn finish(self) -> Result<FileDigest, Error> {
        self.file.sync_all().map_err(Error::io("write", &self.path))?;
        Ok(FileDigest::of(&self.hasher))
    }
}

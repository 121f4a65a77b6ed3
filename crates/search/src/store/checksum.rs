//! Files whose damage is found before a library reads them, since tantivy and usearch trust what they are given.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const READ_BYTES: usize = 256 << 10;

/// What a file held when it was saved. Every opening reads the whole index, so this is a CRC and not a slower hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    size: u64,
    crc32: u32,
}

impl Checksum {
    /// Saves `bytes` as the new file `path`, and flushes it to the disk.
    pub fn save(path: &Path, bytes: &[u8]) -> Result<Self> {
        let saved = File::create_new(path)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        saved.map_err(Error::io("write", path))?;
        Ok(Self { size: bytes.len() as u64, crc32: crc32fast::hash(bytes) })
    }

    /// The bytes of `path`, if it holds what was saved.
    pub fn read(self, path: &Path) -> Result<Vec<u8>> {
        self.verify_size(path)?;
        let bytes = fs::read(path).map_err(Error::unreadable(path))?;
        self.compare(path, crc32fast::hash(&bytes)).map(|()| bytes)
    }

    pub fn verify(self, path: &Path) -> Result<()> {
        self.verify_size(path)?;
        let file = File::open(path).map_err(Error::unreadable(path))?;
        let (mut reader, mut hasher) =
            (BufReader::with_capacity(READ_BYTES, file), crc32fast::Hasher::new());
        loop {
            let bytes = reader.fill_buf().map_err(Error::unreadable(path))?;
            hasher.update(bytes);
            match bytes.len() {
                0 => return self.compare(path, hasher.finalize()),
                read => reader.consume(read),
            }
        }
    }

    pub fn verify_size(self, path: &Path) -> Result<fs::Metadata> {
        let metadata = fs::metadata(path).map_err(Error::unreadable(path))?;
        match metadata.len() {
            size if size == self.size && metadata.is_file() => Ok(metadata),
            size => Err(Error::damaged(path, format!("it has {size} bytes, not {}", self.size))),
        }
    }

    fn compare(self, path: &Path, crc32: u32) -> Result<()> {
        match crc32 == self.crc32 {
            true => Ok(()),
            false => Err(Error::damaged(path, "its checksum is not the one that was saved")),
        }
    }
}

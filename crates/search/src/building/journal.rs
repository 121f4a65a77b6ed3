//! Vectors that are in no committed segment, kept on disk so that neither a kill nor a mistake loses them.
//!
//! Each entry is the length of the rest, its CRC, a key and a vector. A kill can tear only the last.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;

use crate::error::{Error, Result};

const JOURNAL: &str = "embeddings.journal";
const HEADER_BYTES: usize = 8;

/// A hash of a text, an embedder and its prompt.
pub(super) type Key = [u8; 16];

pub(super) struct Journal {
    path: PathBuf,
    /// There is no file until there is a vector.
    file: Option<File>,
    end: u64,
    /// Where each key's vector starts.
    offsets: HashMap<Key, u64>,
    /// The keys that an earlier run left, and that this one has not read.
    unread: HashSet<Key>,
}

impl Journal {
    /// Takes in the whole entries that an earlier run left in the index at `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(JOURNAL);
        let (offsets, unread) = Default::default();
        let mut journal = Self { path: path.clone(), file: None, end: 0, offsets, unread };
        if path.exists() {
            journal.replay().map_err(Error::io("read", &path))?;
        }
        journal.unread.extend(journal.offsets.keys());
        Ok(journal)
    }

    /// Whether it has vectors from an earlier run for which this one has had no use.
    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn remove(dir: &Path) {
        let _ = fs::remove_file(dir.join(JOURNAL));
    }

    /// Removes all but the entries of the `kept` keys, whose vectors have this many bytes.
    pub fn keep_only(mut self, kept: &[Key], vector_bytes: usize) -> Result<()> {
        if !kept.iter().any(|key| self.offsets.contains_key(key)) {
            self.file = None;
            Self::remove(&self.path.with_file_name(""));
            return Ok(());
        }
        let (mut file, mut vector) = (AtomicFile::create(&self.path)?, vec![0; vector_bytes]);
        for key in kept {
            if self.read(key, &mut vector)? {
                file.write_all(&entry(key, &vector)).map_err(Error::io("write", &self.path))?;
                self.offsets.remove(key);
            }
        }
        self.file = None;
        Ok(file.commit()?)
    }

    /// Fills `vector`, and says so, if `key` has one.
    pub fn read(&mut self, key: &Key, vector: &mut [u8]) -> Result<bool> {
        let Some(&offset) = self.offsets.get(key) else { return Ok(false) };
        self.unread.remove(key);
        let read = self.file().and_then(|file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(vector)
        });
        read.map(|()| true).map_err(Error::io("read", &self.path))
    }

    pub fn append(&mut self, entries: impl IntoIterator<Item = (Key, Vec<u8>)>) -> Result<()> {
        let mut bytes = Vec::new();
        for (key, vector) in entries {
            self.offsets.insert(key, self.end + (bytes.len() + HEADER_BYTES + key.len()) as u64);
            bytes.extend(entry(&key, &vector));
        }
        self.end += bytes.len() as u64;
        self.file().and_then(|file| file.write_all(&bytes)).map_err(Error::io("write", &self.path))
    }

    fn replay(&mut self) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        let (mut header, mut entry) = ([[0; 4]; 2], Vec::new());
        while reader.read_exact(header.as_flattened_mut()).is_ok() {
            let [length, crc] = header.map(u32::from_le_bytes);
            entry.clear();
            reader.by_ref().take(length.into()).read_to_end(&mut entry)?;
            let is_whole = entry.len() == length as usize && crc32fast::hash(&entry) == crc;
            let Some(key) = entry.first_chunk().filter(|_| is_whole) else { break };
            self.offsets.insert(*key, self.end + (HEADER_BYTES + key.len()) as u64);
            self.end += (HEADER_BYTES + entry.len()) as u64;
        }
        // A file that is open to append cannot be shortened on Windows.
        File::options().write(true).open(&self.path)?.set_len(self.end)
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => File::options().create(true).read(true).append(true).open(&self.path)?,
        };
        Ok(self.file.insert(file))
    }
}

fn entry(key: &Key, vector: &[u8]) -> Vec<u8> {
    let body = [key, vector].concat();
    let header = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
    [header.as_flattened(), &body].concat()
}

//! A file of a model's packed weights, which a later process maps instead of packing them again.
//!
//! It holds the pieces of an [arena](crate::arena), each from the start of a page. Then come the
//! key of what they were packed from, and the CRC-32 of the pieces. It is only ever a copy, so a
//! file that does not match in every way is ignored.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crc32fast::Hasher;
use diptych_artifact::{AtomicFile, Error};
use memmap2::Mmap;
use rayon::prelude::*;

use crate::arena::{PAGE, padded_bytes};

/// Writes of whole huge pages let Linux cache the file on them.
const CHUNK: usize = 2 << 20;

/// Where to keep a model's packed weights.
#[derive(Clone, Debug)]
pub struct PackedCache {
    /// A folder whose files nothing but Diptych writes, and which it replaces and never alters.
    pub dir: PathBuf,
    /// What tells apart the models that share the folder and a schema, such as the names of their heads.
    pub name: String,
    /// Anything that differs whenever the values of the weights do, such as their files' digests.
    pub source: String,
}

pub(crate) struct PackedFile {
    pub path: PathBuf,
    /// A digest of all that the contents depend on.
    pub key: [u8; 32],
}

impl PackedFile {
    /// The file, if it is sound and has this key after `len` bytes of pieces.
    pub fn map(&self, len: usize) -> Option<Mmap> {
        let Self { path, key } = self;
        // Opening a named pipe would block.
        let size = len.checked_add(key.len() + size_of::<u32>())?;
        path.metadata().ok().filter(|file| file.is_file() && file.len() == size as u64)?;
        // SAFETY: such a file appears whole by renaming, and is never written again.
        let map = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        let (pieces, rest) = map.split_at_checked(len)?;
        let checksum = rest.strip_prefix(key)?;
        let of_chunk = |chunk| {
            let mut hasher = Hasher::new();
            hasher.update(chunk);
            hasher
        };
        let join = |mut first: Hasher, second| {
            first.combine(&second);
            first
        };
        let found = pieces.par_chunks(CHUNK).map(of_chunk).reduce(Hasher::new, join).finalize();
        (checksum == found.to_le_bytes()).then_some(map)
    }

    pub fn save<'a>(&self, pieces: impl Iterator<Item = &'a [f32]>) -> Result<(), Error> {
        let Self { path, key } = self;
        // A pipe or a link in its place would be written through.
        let _ = std::fs::remove_file(path);
        let mut file = AtomicFile::create(path)?;
        let write = || {
            let (mut chunk, mut hasher) = (Vec::with_capacity(CHUNK), Hasher::new());
            for piece in pieces {
                let bytes: &[u8] = bytemuck::cast_slice(piece);
                for page in bytes.chunks(PAGE) {
                    chunk.extend_from_slice(page);
                    chunk.resize(padded_bytes(chunk.len()), 0);
                    if chunk.len() == CHUNK {
                        hasher.update(&chunk);
                        file.write_all(&chunk)?;
                        chunk.clear();
                    }
                }
            }
            hasher.update(&chunk);
            file.write_all(&[&chunk[..], key, &hasher.finalize().to_le_bytes()].concat())
        };
        write().map_err(Error::io("write", path))?;
        file.commit()
    }
}

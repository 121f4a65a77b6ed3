//! A file's BLAKE3 hash, from blocks that are hashed in any order and on any thread.
//!
//! Checking the weights is much of a model's loading time. So whatever is read for its contents is hashed while it is
//! in the processor's cache, and only the rest of the file is read for the hash alone.

use std::fmt;
use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use blake3::{Hash, Hasher};

use crate::positioned::read_exact_at;

/// A power of two, so that each block is a subtree of the hash. Smaller ones would not fill the SIMD lanes.
const BLOCK: usize = 64 << 10;
/// The blocks of one read, few enough to stay in the L2 cache between the read and the hash.
const BLOCKS_PER_READ: usize = 2;
/// A thread is worth starting for this many blocks.
const BLOCKS_PER_THREAD: usize = 16;
/// Hashing is bound by memory bandwidth beyond this many threads.
const MOST_THREADS: usize = 8;

/// The hashes of those blocks of one file that have been seen so far.
pub(crate) struct FileHasher {
    size: u64,
    blocks: Vec<OnceLock<ChainingValue>>,
}

impl FileHasher {
    pub fn new(size: u64) -> Self {
        Self { size, blocks: vec![OnceLock::new(); size.div_ceil(BLOCK as u64) as usize] }
    }

    /// Fills `buffer` from `offset` on, and hashes each new block that lies wholly within it.
    pub fn read_at(&self, file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        const STEP: usize = BLOCKS_PER_READ * BLOCK;
        while !buffer.is_empty() {
            let length = buffer.len().min(STEP - (offset % STEP as u64) as usize);
            let (bytes, rest) = buffer.split_at_mut(length);
            read_exact_at(file, offset, bytes)?;
            self.absorb(offset, bytes);
            (offset, buffer) = (offset + length as u64, rest);
        }
        Ok(())
    }

    /// Hashes new blocks for as long as `is_busy` holds, on all cores but the one that is busy.
    pub fn hash_while(&self, file: &File, is_busy: &(dyn Fn() -> bool + Sync)) -> io::Result<()> {
        match cores() - 1 {
            0 => Ok(()),
            idle => self.hash_new_blocks(file, || idle, is_busy),
        }
    }

    /// The hash of the whole file, for which any blocks that are still new are read.
    pub fn finish(&self, file: &File) -> io::Result<Hash> {
        if self.blocks.len() < 2 {
            let mut bytes = vec![0; self.size as usize];
            return read_exact_at(file, 0, &mut bytes).map(|()| blake3::hash(&bytes));
        }
        self.hash_new_blocks(file, cores, &|| true)?;
        let [left, right] = children(&self.blocks);
        Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
    }

    fn absorb(&self, offset: u64, bytes: &[u8]) {
        let first = offset.div_ceil(BLOCK as u64);
        let aligned = bytes.get((first * BLOCK as u64 - offset) as usize..).unwrap_or_default();
        for (index, block) in (first..).zip(aligned.chunks(BLOCK)) {
            let start = index * BLOCK as u64;
            let is_whole = block.len() == BLOCK || start + block.len() as u64 == self.size;
            if let Some(value) = self.blocks.get(index as usize).filter(|_| is_whole) {
                value.get_or_init(|| {
                    Hasher::new().set_input_offset(start).update(block).finalize_non_root()
                });
            }
        }
    }

    /// Asking for the number of cores reads several files, so `threads` is called only if there is much to do.
    fn hash_new_blocks(
        &self,
        file: &File,
        threads: impl FnOnce() -> usize,
        should_go_on: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<()> {
        let new =
            Vec::from_iter((0..self.blocks.len()).filter(|&at| self.blocks[at].get().is_none()));
        let runs = new.chunk_by(|a, b| a + 1 == *b);
        let reads = Vec::from_iter(runs.flat_map(|run| run.chunks(BLOCKS_PER_READ)));
        let next = AtomicUsize::new(0);
        let work = || -> io::Result<()> {
            let mut buffer = vec![0; BLOCKS_PER_READ * BLOCK];
            while should_go_on()
                && let Some(blocks) = reads.get(next.fetch_add(1, Ordering::Relaxed))
            {
                let start = blocks[0] as u64 * BLOCK as u64;
                let length = (self.size - start).min((blocks.len() * BLOCK) as u64);
                self.read_at(file, start, &mut buffer[..length as usize])?;
            }
            Ok(())
        };
        let threads = match new.len() / BLOCKS_PER_THREAD {
            0 | 1 => 1,
            useful => useful.min(threads()).min(MOST_THREADS),
        };
        std::thread::scope(|scope| {
            let others = Vec::from_iter((1..threads).map(|_| scope.spawn(work)));
            work()?;
            others.into_iter().try_for_each(|thread| thread.join().expect("hashing does not panic"))
        })
    }
}

impl fmt::Debug for FileHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileHasher").field("size", &self.size).finish_non_exhaustive()
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The two subtrees over several blocks. The left one is the largest whole tree that leaves a right one.
fn children(blocks: &[OnceLock<ChainingValue>]) -> [ChainingValue; 2] {
    let (left, right) = blocks.split_at(blocks.len().next_power_of_two() / 2);
    [left, right].map(|blocks| match blocks {
        [only] => *only.get().expect("every block has been hashed"),
        _ => {
            let [left, right] = children(blocks);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn file_of(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    #[test]
    fn the_hash_is_that_of_one_pass_whatever_was_read_before() {
        let bytes = Vec::from_iter((0..37 * BLOCK).map(|at| (at % 251) as u8));
        for size in [0, 1, BLOCK, BLOCK + 1, 2 * BLOCK, 3 * BLOCK - 5, 4 * BLOCK + 1, 37 * BLOCK] {
            let (file, bytes) = (file_of(&bytes[..size]), &bytes[..size]);
            let edges = [0, 1, BLOCK - 1, BLOCK, 3 * BLOCK + 7, size].map(|at| at.min(size));
            for range in edges.iter().flat_map(|&a| edges.map(|b| a.min(b)..b)) {
                let (hasher, mut read) = (FileHasher::new(size as u64), vec![0; range.len()]);
                hasher.read_at(&file, range.start as u64, &mut read).unwrap();
                assert!(read == bytes[range.clone()], "{range:?} of {size}");
                assert_eq!(
                    hasher.finish(&file).unwrap(),
                    blake3::hash(bytes),
                    "{range:?} of {size}"
                );
            }
        }
    }

    #[test]
    fn blocks_that_were_read_are_not_read_again() {
        let bytes = vec![7; 3 * BLOCK + 10];
        let hasher = FileHasher::new(bytes.len() as u64);
        hasher.read_at(&file_of(&bytes), 0, &mut vec![0; bytes.len()]).unwrap();
        assert_eq!(hasher.finish(&file_of(&[])).unwrap(), blake3::hash(&bytes));
    }
}

//! A file's BLAKE3 hash on several threads. Checking the weights is much of a model's loading time.

use std::fs::File;
use std::io;
use std::ops::Range;

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use blake3::{Hash, Hasher};

use crate::open_file::read_exact_at;

/// A power of two, so that each piece is a subtree of the hash.
const PIECE: u64 = 1 << 20;
/// The bytes of one read, few enough to stay in the L2 cache between the read and the hash.
const BUFFER: u64 = 128 << 10;
/// Hashing is bound by memory bandwidth beyond this many threads.
const MOST_THREADS: usize = 8;

pub(crate) fn hash_file(file: &File, size: u64) -> io::Result<Hash> {
    let pieces = size.div_ceil(PIECE) as usize;
    if pieces < 2 {
        return Ok(absorb(file, 0..size, &mut vec![0; BUFFER as usize])?.finalize());
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let (mut values, share) = (vec![ChainingValue::default(); pieces], pieces.div_ceil(threads));
    std::thread::scope(|scope| {
        let shares = values.chunks_mut(share).zip((0..).step_by(share));
        let running = Vec::from_iter(shares.map(|(values, first): (_, u64)| {
            scope.spawn(move || {
                let mut buffer = vec![0; BUFFER as usize];
                for (value, piece) in values.iter_mut().zip(first..) {
                    let bytes = piece * PIECE..size.min((piece + 1) * PIECE);
                    *value = absorb(file, bytes, &mut buffer)?.finalize_non_root();
                }
                io::Result::Ok(())
            })
        }));
        running.into_iter().try_for_each(|thread| thread.join().expect("hashing does not panic"))
    })?;
    let [left, right] = children(&values);
    Ok(hazmat::merge_subtrees_root(&left, &right, Mode::Hash))
}

fn absorb(file: &File, bytes: Range<u64>, buffer: &mut [u8]) -> io::Result<Hasher> {
    let mut hasher = Hasher::new();
    hasher.set_input_offset(bytes.start);
    for start in bytes.clone().step_by(BUFFER as usize) {
        let buffer = &mut buffer[..BUFFER.min(bytes.end - start) as usize];
        read_exact_at(file, start, buffer)?;
        hasher.update(buffer);
    }
    Ok(hasher)
}

/// The two subtrees over several pieces. The left one is the largest whole tree that leaves a right one.
fn children(values: &[ChainingValue]) -> [ChainingValue; 2] {
    let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
    [left, right].map(|values| match values {
        [only] => *only,
        _ => {
            let [left, right] = children(values);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_hash_is_that_of_one_pass() {
        let bytes = Vec::from_iter((0..7 * PIECE).map(|at| (at % 251) as u8));
        for size in [0, 1, PIECE, PIECE + 1, 2 * PIECE, 3 * PIECE - 5, 4 * PIECE + 1, 7 * PIECE] {
            let (mut file, bytes) = (tempfile::tempfile().unwrap(), &bytes[..size as usize]);
            file.write_all(bytes).unwrap();
            assert_eq!(hash_file(&file, size).unwrap(), blake3::hash(bytes), "{size}");
        }
    }
}

//! Joins pieces that were compressed in parallel into a gzip file.
//!
//! The file has a single gzip member, since some readers stop after the first.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

/// The header for deflate data with no file name and no time, from an unknown operating system.
pub const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Deflate blocks that end on a whole byte and refer to nothing before them, and the checksum of `bytes`.
pub fn compress(bytes: &[u8]) -> io::Result<(Vec<u8>, Crc)> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.flush()?;
    let mut checksum = Crc::new();
    checksum.update(bytes);
    Ok((std::mem::take(encoder.get_mut()), checksum))
}

/// What follows the pieces, given the checksum of them all.
pub fn trailer(checksum: &Crc) -> Vec<u8> {
    [&LAST_BLOCK[..], &checksum.sum().to_le_bytes(), &checksum.amount().to_le_bytes()].concat()
}

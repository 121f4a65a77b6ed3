//! The file names and string checksums that the reader and the writer share.

use std::path::{Path, PathBuf};

/// The index of the checkpoint `prefix`.
pub fn index_path(prefix: &Path) -> PathBuf {
    prefix.with_added_extension("index")
}

pub(super) fn shard_path(prefix: &Path, shard: usize, count: usize) -> PathBuf {
    prefix.with_added_extension(format!("data-{shard:05}-of-{count:05}"))
}

/// The checksum that follows the length of a string, and that of the whole entry.
pub(super) fn string_checksums(value: &[u8]) -> (u32, u32) {
    // A length is stored as a varint, but summed as 32 bits. Longer strings are neither read nor written.
    let of_length = crc32c::crc32c(&(value.len() as u32).to_le_bytes());
    let stored = crate::checksum::mask(of_length);
    let of_all =
        crc32c::crc32c_append(crc32c::crc32c_append(of_length, &stored.to_le_bytes()), value);
    (stored, crate::checksum::mask(of_all))
}

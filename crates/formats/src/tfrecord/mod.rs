//! Writes TFRecord files, and the `tf.train.Example` messages that they usually hold.

mod example;

pub use example::Example;

use crate::checksum::masked_crc32c;

/// Appends `data` to a file's bytes as one record: its length and itself, each with a checksum.
pub fn push_record(file: &mut Vec<u8>, data: &[u8]) {
    for part in [&(data.len() as u64).to_le_bytes()[..], data] {
        file.extend_from_slice(part);
        file.extend(masked_crc32c(part).to_le_bytes());
    }
}

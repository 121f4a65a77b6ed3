//! The checksum of TensorFlow's checkpoints, TFRecord files and event logs.

/// CRC-32C, rotated and offset as TensorFlow stores it, so that data which holds checksums can itself be checked.
pub fn masked_crc32c(bytes: &[u8]) -> u32 {
    mask(crc32c::crc32c(bytes))
}

/// The stored form of a CRC-32C that was computed piece by piece.
pub fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

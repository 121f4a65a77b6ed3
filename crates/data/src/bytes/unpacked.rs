//! The guard against decompression bombs.

use std::io::{self, Read};

use crate::limits::check_unpacked;

/// A reader that fails once it has given out of all proportion to what it has taken.
pub(super) struct Unpacked<R> {
    unpacker: R,
    /// Gives the number of packed bytes that the unpacker has taken.
    packed: fn(&R) -> u64,
    bytes: u64,
    lines: u64,
}

impl<R> Unpacked<R> {
    pub(super) fn new(unpacker: R, packed: fn(&R) -> u64) -> Self {
        Self { unpacker, packed, bytes: 0, lines: 0 }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unpacker.read(buffer)?;
        let ends = |end| memchr::memchr_iter(end, &buffer[..count]).count() as u64;
        self.bytes += count as u64;
        self.lines += ends(b'\n').max(ends(b'\r'));
        check_unpacked((self.packed)(&self.unpacker), self.bytes, self.lines)
            .map_err(io::Error::other)?;
        Ok(count)
    }
}

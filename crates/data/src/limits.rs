//! The sizes past which a file is refused, before it can fill the memory.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::Problem;

/// A limit, with the words for having passed it.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) most: usize,
    excess: &'static str,
    remedy: &'static str,
}

pub(crate) const RECORD_BYTES: Limit = Limit {
    most: 64 << 20,
    excess: "a record or a text is longer than 64 MiB",
    remedy: "split it, and check that the file has line ends and closes its quotes",
};
pub(crate) const DOCUMENT_BYTES: Limit = Limit {
    most: 2 << 30,
    excess: "it must be held in memory whole, and is larger than 2 GiB",
    remedy: "save it as JSON Lines, or as a Parquet file that is neither piped nor gzipped",
};
pub(crate) const NESTING: Limit = Limit {
    most: 128,
    excess: "lists and objects are nested more than 128 deep",
    remedy: "check that this is the file that you meant",
};
pub(crate) const COLUMNS: Limit = Limit {
    most: 1 << 16,
    excess: "a row has more than 65,536 columns",
    remedy: "check that the file has line ends, and quotes around its texts",
};
/// Real text shrinks 3 to 20 times.
pub(crate) const UNPACKING: Limit = Limit {
    most: 200,
    excess: "it unpacks to more than 200 times its size, and to over 128 MiB or 2 million lines",
    remedy: "if it really is that repetitive, give it as plain text",
};
/// Up to these, a file may be as repetitive as it likes.
const FREE_BYTES: u64 = 128 << 20;
const FREE_LINES: u64 = 2_000_000;

impl Limit {
    pub(crate) fn passed(self) -> Problem {
        Problem::TooLarge { excess: self.excess, remedy: self.remedy }
    }

    pub(crate) fn check(self, size: usize) -> Result<(), Problem> {
        if size > self.most { Err(self.passed()) } else { Ok(()) }
    }
}

/// Refuses `bytes` and `lines` that are out of all proportion to the `packed` bytes that gave them.
pub(crate) fn check_unpacked(packed: u64, bytes: u64, lines: u64) -> Result<(), Problem> {
    match bytes > FREE_BYTES || lines > FREE_LINES {
        true => UNPACKING.check((bytes / packed.max(1)).try_into().unwrap_or(usize::MAX)),
        false => Ok(()),
    }
}

/// Counts what an unpacker takes.
pub(crate) struct Packed<R> {
    pub(crate) source: R,
    pub(crate) bytes: Arc<AtomicU64>,
}

impl<R: Read> Read for Packed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

/// Holds what an unpacker gives to [`UNPACKING`].
pub(crate) struct Unpacked<R> {
    unpacker: R,
    packed: Arc<AtomicU64>,
    bytes: u64,
    lines: u64,
}

impl<R> Unpacked<R> {
    pub(crate) fn new(unpacker: R, packed: Arc<AtomicU64>) -> Self {
        Self { unpacker, packed, bytes: 0, lines: 0 }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unpacker.read(buffer)?;
        let ends = |end| memchr::memchr_iter(end, &buffer[..count]).count() as u64;
        self.bytes += count as u64;
        self.lines += ends(b'\n').max(ends(b'\r'));
        check_unpacked(self.packed.load(Relaxed), self.bytes, self.lines)
            .map_err(io::Error::other)?;
        Ok(count)
    }
}

/// Where `json` first goes deeper than [`NESTING`], in bytes.
pub(crate) fn find_excess_nesting(json: &str) -> Option<usize> {
    let bytes = json.as_bytes();
    memchr::memchr2_iter(b'[', b'{', bytes).nth(NESTING.most)?;
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'[' | b'{' if depth == NESTING.most => return Some(at),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', bytes.get(at + 1..)?)?;
                match bytes[at] {
                    b'"' => break,
                    _ => at += 1,
                }
            },
            _ => {}
        }
        at += 1;
    }
}

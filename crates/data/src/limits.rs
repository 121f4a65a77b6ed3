//! The sizes past which a file is refused, before it can fill the memory.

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
const UNPACKING: Limit = Limit {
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

//! Which parts of a variable are known to be zeros, so that no pass over it need read them.
//!
//! A batch touches few rows of a word table's gradient, and a job may never touch most of the
//! moments of a multilingual one.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::register::TILE_VALUES;

/// A flag for each tile of a variable's values, which is set only while they are all zeros.
///
/// A tile belongs to one task at a time, and the end of a step orders its tasks before the next one's.
pub(crate) struct ZeroTiles {
    len: usize,
    flags: Vec<AtomicBool>,
}

impl ZeroTiles {
    /// The flags of this many zeros.
    pub fn new(len: usize) -> Self {
        Self { len, flags: (0..len.div_ceil(TILE_VALUES)).map(|_| AtomicBool::new(true)).collect() }
    }

    /// The number of values.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether the tile that has value number `at` is all zeros.
    #[inline(always)]
    pub fn covers(&self, at: usize) -> bool {
        self.flags.get(at / TILE_VALUES).is_some_and(|flag| flag.load(Relaxed))
    }

    /// Notes whether the whole tile that starts at `at` now holds zeros.
    #[inline(always)]
    pub(super) fn set(&self, at: usize, is_zero: bool) {
        self.flags[at / TILE_VALUES].store(is_zero, Relaxed);
    }

    /// Notes that these values may be about to change.
    pub fn forget(&self, values: Range<usize>) {
        let tiles = self.flags.iter().take(values.end.div_ceil(TILE_VALUES));
        tiles.skip(values.start / TILE_VALUES).for_each(|flag| flag.store(false, Relaxed));
    }
}

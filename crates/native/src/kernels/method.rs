use std::fmt;

use super::tile;
use crate::simd::InstructionSet;

/// How products are computed.
#[derive(Clone, Copy)]
pub struct Method {
    pub(crate) set: InstructionSet,
    /// Whether terms are [paired](super::pairing).
    pub(crate) paired: bool,
}

impl Method {
    /// Every method that this processor can run, whether or not it pays here.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::available().flat_map(|set| [true, false].map(|paired| Self { set, paired }))
    }

    /// The method that a model takes on this processor.
    pub fn fastest() -> Self {
        let set = InstructionSet::available().next().unwrap_or(InstructionSet::Plain);
        Self { set, paired: set.has_spare_adders() }
    }

    pub(super) fn direct(set: InstructionSet) -> Self {
        Self { set, paired: false }
    }

    /// The most rows in a tile.
    pub(super) fn tile_rows(self) -> usize {
        if self.paired { tile::MAX_ROWS } else { 6 }
    }

    /// The most columns in a tile. Its sums then take three quarters of the registers, or half of
    /// 32 if terms are paired, which needs three times the operands.
    pub(super) fn tile_width(self) -> usize {
        self.set.lanes() * if self.paired { 2 } else { self.set.registers() / 8 }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let products = if self.paired { " with paired products" } else { "" };
        write!(formatter, "{}{products}", self.set.name())
    }
}

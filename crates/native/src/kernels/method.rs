use std::fmt;

use super::int8::ByteSet;
use super::tile;
use crate::simd::InstructionSet;

/// How products are computed.
#[derive(Clone, Copy)]
pub struct Method {
    pub(crate) set: InstructionSet,
    /// Whether terms are [paired](super::pairing).
    pub(crate) paired: bool,
    /// The instructions for dense layers, if those are in int8.
    pub(crate) bytes: Option<ByteSet>,
}

impl Method {
    /// Every f32 method that this processor can run, whether or not it pays here.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::available()
            .flat_map(|set| [true, false].map(|paired| Self { paired, ..Self::direct(set) }))
    }

    /// Every int8 method that this processor can run, the fastest first.
    pub fn available_int8() -> impl Iterator<Item = Self> {
        InstructionSet::available().flat_map(|set| {
            ByteSet::available(set)
                .map(move |bytes| Self { bytes: Some(bytes), ..Self::direct(set) })
        })
    }

    /// The method that an int8 model takes on this processor.
    pub fn fastest_int8() -> Self {
        Self::available_int8().next().expect("every processor has the plain method")
    }

    /// The method that an f32 model takes on this processor.
    pub fn fastest() -> Self {
        let set = InstructionSet::available().next().unwrap_or(InstructionSet::Plain);
        Self { paired: set.has_spare_adders(), ..Self::direct(set) }
    }

    pub(super) fn direct(set: InstructionSet) -> Self {
        Self { set, paired: false, bytes: None }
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
        let products = match self.bytes {
            Some(bytes) if bytes.is_vnni() => " with VNNI, int8",
            Some(_) => ", int8",
            None if self.paired => " with paired products",
            None => "",
        };
        write!(formatter, "{}{products}", self.set.name())
    }
}

use std::fmt;

use super::int8::ByteSet;
use crate::simd::InstructionSet;

/// How products are computed.
#[derive(Clone, Copy)]
pub struct Method {
    pub(crate) set: InstructionSet,
    /// The instructions for dense layers, if those are in int8.
    pub(crate) bytes: Option<ByteSet>,
}

impl Method {
    /// Every f32 method that this processor can run, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::available().map(Self::in_f32)
    }

    /// Every int8 method that this processor can run, the fastest first.
    pub fn available_int8() -> impl Iterator<Item = Self> {
        InstructionSet::available().flat_map(|set| {
            ByteSet::available(set)
                .map(move |bytes| Self { bytes: Some(bytes), ..Self::in_f32(set) })
        })
    }

    /// The method that an int8 model takes on this processor.
    pub fn fastest_int8() -> Self {
        Self::available_int8().next().expect("every processor has the plain method")
    }

    /// The method that an f32 model takes on this processor.
    pub fn fastest() -> Self {
        Self::available().next().expect("every processor has the plain method")
    }

    pub(super) fn in_f32(set: InstructionSet) -> Self {
        Self { set, bytes: None }
    }

    /// The most columns in a tile. Its sums then take three quarters of the registers.
    pub(super) fn tile_width(self) -> usize {
        self.set.lanes() * self.set.registers() / 8
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let products = match self.bytes {
            Some(bytes) if bytes.is_vnni() => " with VNNI, int8",
            Some(_) => ", int8",
            None => "",
        };
        write!(formatter, "{}{products}", self.set.name())
    }
}

use std::fmt;

use super::bf16::Bf16Set;
use super::int8::ByteSet;
use crate::simd::InstructionSet;

/// How products are computed.
#[derive(Clone, Copy)]
pub struct Method {
    pub(crate) set: InstructionSet,
    pub(crate) products: Products,
}

/// The type of the operands of products, with the instructions that multiply them.
#[derive(Clone, Copy)]
pub(crate) enum Products {
    F32,
    Bf16(Bf16Set),
    Int8(ByteSet),
}

impl Method {
    /// Every f32 method that this processor can run, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::available().map(Self::in_f32)
    }

    /// Every bf16 method that this processor can run, the fastest first.
    pub fn available_bf16() -> impl Iterator<Item = Self> {
        InstructionSet::available().flat_map(|set| {
            Bf16Set::available(set).map(move |it| Self { set, products: Products::Bf16(it) })
        })
    }

    /// Every int8 method that this processor can run, the fastest first.
    pub fn available_int8() -> impl Iterator<Item = Self> {
        InstructionSet::available().flat_map(|set| {
            ByteSet::available(set).map(move |it| Self { set, products: Products::Int8(it) })
        })
    }

    /// The method that an f32 model takes on this processor.
    pub fn fastest() -> Self {
        Self::available().next().expect("every processor has the plain method")
    }

    /// The method that a bf16 model takes on this processor.
    pub fn fastest_bf16() -> Self {
        Self::available_bf16().next().expect("every processor has the plain method")
    }

    /// The method that an int8 model takes on this processor.
    pub fn fastest_int8() -> Self {
        Self::available_int8().next().expect("every processor has the plain method")
    }

    /// Whether the processor has instructions that make this method faster than f32.
    pub fn is_accelerated(self) -> bool {
        match self.products {
            Products::F32 => false,
            Products::Bf16(bf16) => bf16.pairs.is_some(),
            Products::Int8(bytes) => !bytes.is_portable(),
        }
    }

    pub(super) fn in_f32(set: InstructionSet) -> Self {
        Self { set, products: Products::F32 }
    }

    /// The most columns in a tile of floats. Its sums then take three quarters of the registers.
    pub(super) fn tile_width(self) -> usize {
        self.set.lanes() * self.set.registers() / 8
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (extension, operands) = match self.products {
            Products::F32 => (None, ""),
            Products::Bf16(bf16) => (bf16.pairs.map(|_| "BF16"), ", bf16"),
            Products::Int8(bytes) => (bytes.extension(), ", int8"),
        };
        formatter.write_str(self.set.name())?;
        extension.map_or(Ok(()), |name| write!(formatter, " with {name}"))?;
        formatter.write_str(operands)
    }
}

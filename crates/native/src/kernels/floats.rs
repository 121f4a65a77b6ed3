//! Slices of f32 or bf16 values, which kernels read and write as vectors of f32.

use std::ops::Range;

use pulp::Simd;

use crate::vector::{MAX_LANES, Vector};

/// Values to read. A bf16 is the upper half of an f32's bits.
#[derive(Clone, Copy)]
pub(crate) enum Floats<'a> {
    F32(&'a [f32]),
    Bf16(&'a [u16]),
}

/// Values to write.
pub(crate) enum FloatsMut<'a> {
    F32(&'a mut [f32]),
    Bf16(&'a mut [u16]),
}

impl Floats<'_> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::Bf16(values) => values.len(),
        }
    }

    /// The values after the first `count`.
    pub fn skip(self, count: usize) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[count..]),
            Self::Bf16(values) => Self::Bf16(&values[count..]),
        }
    }

    /// The first lanes' worth of `range`, filled up with zeros if it is too short.
    #[inline(always)]
    pub fn load<S: Simd>(self, simd: S, range: Range<usize>) -> Vector<S> {
        match self {
            Self::F32(values) => Vector::load(simd, &values[range]),
            Self::Bf16(values) => u16::load(simd, &values[range]),
        }
    }
}

/// An f32, or a bf16 as its bits.
pub(crate) trait Float: Copy {
    /// [`Vector::load`] from values of this type.
    fn load<S: Simd>(simd: S, values: &[Self]) -> Vector<S>;

    /// # Safety
    ///
    /// A vector's worth of values must be readable from `start`.
    #[inline(always)]
    unsafe fn read<S: Simd>(simd: S, start: *const Self) -> Vector<S> {
        // SAFETY: the caller vouches for the length.
        Self::load(simd, unsafe { std::slice::from_raw_parts(start, S::F32_LANES) })
    }
}

impl Float for f32 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[f32]) -> Vector<S> {
        Vector::load(simd, values)
    }
}

impl Float for u16 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[u16]) -> Vector<S> {
        let mut halves = [0; MAX_LANES];
        // A count that the compiler knows makes one load.
        match values.get(..S::F32_LANES) {
            Some(whole) => halves[..S::F32_LANES].copy_from_slice(whole),
            None => halves[..values.len()].copy_from_slice(values),
        }
        Vector::from_upper_halves(simd, halves)
    }
}

/// [`Vector::store`] as bf16 values, rounded to the nearest.
#[inline(always)]
pub(crate) fn store_bf16<S: Simd>(vector: Vector<S>, values: &mut [u16]) {
    let halves = vector.round_to_bf16().upper_halves();
    match values.get_mut(..S::F32_LANES) {
        Some(whole) => whole.copy_from_slice(&halves[..S::F32_LANES]),
        None => values.copy_from_slice(&halves[..values.len()]),
    }
}

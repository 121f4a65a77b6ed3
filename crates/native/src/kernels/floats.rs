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
            Self::Bf16(values) => load_bf16(simd, &values[range]),
        }
    }
}

/// [`Vector::load`] from bf16 values.
#[inline(always)]
pub(crate) fn load_bf16<S: Simd>(simd: S, values: &[u16]) -> Vector<S> {
    let mut lanes = [0.0; MAX_LANES];
    let widen = |(lane, &value): (&mut f32, &u16)| *lane = f32::from_bits(u32::from(value) << 16);
    // A count that the compiler knows becomes one instruction.
    match values.get(..S::F32_LANES) {
        Some(whole) => lanes.iter_mut().zip(whole).for_each(widen),
        None => lanes.iter_mut().zip(values).for_each(widen),
    }
    Vector::load(simd, &lanes)
}

/// [`Vector::store`] as bf16 values, rounded to the nearest.
#[inline(always)]
pub(crate) fn store_bf16<S: Simd>(vector: Vector<S>, values: &mut [u16]) {
    let mut lanes = [0.0; MAX_LANES];
    vector.round_to_bf16().store(&mut lanes);
    let narrow = |(value, lane): (&mut u16, &f32)| *value = (lane.to_bits() >> 16) as u16;
    match values.get_mut(..S::F32_LANES) {
        Some(whole) => whole.iter_mut().zip(&lanes).for_each(narrow),
        None => values.iter_mut().zip(&lanes).for_each(narrow),
    }
}

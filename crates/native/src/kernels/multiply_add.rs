//! The instruction that a product repeats.

use pulp::{Simd, WithSimd};

use super::pairs::PairSet;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Instructions that multiply words: 32 bits, which hold one or more consecutive steps of depth.
///
/// Slices and vectors of f32 carry words of any format.
pub(super) trait MultiplyAdd: Copy {
    /// The set whose vectors it takes.
    fn set(self) -> InstructionSet;

    /// Runs `op` with these instructions.
    fn run(self, op: impl WithSimd<Output = ()>) {
        self.set().run(op);
    }

    /// Adds to each lane of `sums` the products of the values in that lane of `left` and `right`.
    fn accumulate<S: Simd>(self, sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S>;
}

/// One f32 in each word.
impl MultiplyAdd for InstructionSet {
    fn set(self) -> InstructionSet {
        self
    }

    #[inline(always)]
    fn accumulate<S: Simd>(self, sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        sums.accumulate(left, right)
    }
}

impl MultiplyAdd for PairSet {
    fn set(self) -> InstructionSet {
        self.instruction_set()
    }

    fn run(self, op: impl WithSimd<Output = ()>) {
        PairSet::run(self, op);
    }

    #[inline(always)]
    fn accumulate<S: Simd>(self, sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        PairSet::accumulate(self, sums, left, right)
    }
}

/// Two bf16 values in each word, as for [`PairSet`], which are widened to f32 and multiplied in turn.
#[derive(Clone, Copy)]
pub(super) struct Widening(pub InstructionSet);

impl MultiplyAdd for Widening {
    fn set(self) -> InstructionSet {
        self.0
    }

    #[inline(always)]
    fn accumulate<S: Simd>(self, sums: Vector<S>, left: Vector<S>, right: Vector<S>) -> Vector<S> {
        let uppers = sums.accumulate(left.keep_bits(0xffff_0000), right.keep_bits(0xffff_0000));
        uppers.accumulate(left.shift_left(16), right.shift_left(16))
    }
}

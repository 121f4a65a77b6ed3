//! What the 32 bits of a lane hold in a product's operands: one f32, or two bf16 values.

use pulp::{Simd, WithSimd};

use crate::kernels::pairs::PairSet;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Instructions that multiply one format of words. Slices and vectors of f32 carry either format.
pub(super) trait Words: Copy {
    /// The values in a word, which are consecutive steps of a product's depth.
    const VALUES: usize;

    /// Runs `op` with these instructions.
    fn run<Op: WithSimd>(self, op: Op) -> Op::Output;

    /// The instructions for pairs, if the words are pairs.
    fn pairs(self) -> Option<PairSet>;

    /// Adds to each lane of `sum` the products of the values in that lane of `a` and `b`.
    #[inline(always)]
    fn add_products<S: Simd>(self, sum: Vector<S>, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        match self.pairs() {
            Some(pairs) => pairs.accumulate(sum, a, b),
            None => sum.accumulate(a, b),
        }
    }
}

impl Words for InstructionSet {
    const VALUES: usize = 1;

    #[inline(always)]
    fn run<Op: WithSimd>(self, op: Op) -> Op::Output {
        InstructionSet::run(self, op)
    }

    #[inline(always)]
    fn pairs(self) -> Option<PairSet> {
        None
    }
}

impl Words for PairSet {
    const VALUES: usize = 2;

    #[inline(always)]
    fn run<Op: WithSimd>(self, op: Op) -> Op::Output {
        PairSet::run(self, op)
    }

    #[inline(always)]
    fn pairs(self) -> Option<PairSet> {
        Some(self)
    }
}

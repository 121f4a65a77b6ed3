//! The online softmax (Milakov and Gimelshein 2018), in base 2 and with one query in each lane.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use crate::kernels::functions::exp2_of_negative;
use crate::simd::InstructionSet;
use crate::vector::{MAX_LANES, Vector};

/// The queries in a block, which is the widest tile of any instruction set.
pub(super) const BLOCK_QUERIES: usize = 4 * MAX_LANES;

/// What each query of a block remembers of the keys so far.
#[repr(align(64))]
pub(super) struct OnlineSoftmax {
    greatest: [f32; BLOCK_QUERIES],
    /// The sum of the weights, where the greatest score weighs 1.
    pub totals: [f32; BLOCK_QUERIES],
    /// What the last update multiplied all earlier weights by.
    pub corrections: [f32; BLOCK_QUERIES],
}

impl OnlineSoftmax {
    pub fn new() -> Self {
        // The greatest score is finite even while all keys are masked, so that it can be subtracted.
        let zeros = [0.0; BLOCK_QUERIES];
        Self { greatest: [f32::MIN; BLOCK_QUERIES], totals: zeros, corrections: zeros }
    }

    /// Replaces `scores`, which are `[keys, width]` with a width of whole vectors, by their weights.
    pub fn update(&mut self, set: InstructionSet, scores: &mut [f32], width: usize) {
        for first in (0..width).step_by(4 * set.lanes()) {
            let (state, scores) = (&mut *self, &mut *scores);
            match (width - first) >> set.lanes().ilog2() {
                1 => set.run(Update::<1> { state, scores, width, first }),
                2 => set.run(Update::<2> { state, scores, width, first }),
                3 => set.run(Update::<3> { state, scores, width, first }),
                _ => set.run(Update::<4> { state, scores, width, first }),
            }
        }
    }
}

/// The update of `VECTORS` vectors of queries from `first` on.
struct Update<'a, const VECTORS: usize> {
    state: &'a mut OnlineSoftmax,
    scores: &'a mut [f32],
    width: usize,
    first: usize,
}

impl<const VECTORS: usize> WithSimd for Update<'_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { state, scores, width, first }, lanes) = (self, S::F32_LANES);
        let zeros = [Vector::splat(simd, 0.0); VECTORS];
        let (mut greatest, mut totals) = (zeros, zeros);
        for vector in 0..VECTORS {
            greatest[vector] = Vector::load(simd, &state.greatest[first + vector * lanes..]);
        }
        for row in scores.chunks_exact(width) {
            let row = &row[first..][..VECTORS * lanes];
            for vector in 0..VECTORS {
                greatest[vector] = greatest[vector].max(Vector::load(simd, &row[vector * lanes..]));
            }
        }
        for row in scores.chunks_exact_mut(width) {
            let row = &mut row[first..][..VECTORS * lanes];
            for vector in 0..VECTORS {
                let scores = &mut row[vector * lanes..];
                let weights = exp2_of_negative(Vector::load(simd, scores) - greatest[vector]);
                weights.store(scores);
                totals[vector] = totals[vector] + weights;
            }
        }
        for vector in 0..VECTORS {
            let at = first + vector * lanes;
            let rise = Vector::load(simd, &state.greatest[at..]) - greatest[vector];
            let correction = exp2_of_negative(rise);
            let total = Vector::load(simd, &state.totals[at..]).mul_add(correction, totals[vector]);
            greatest[vector].store(&mut state.greatest[at..]);
            total.store(&mut state.totals[at..]);
            correction.store(&mut state.corrections[at..]);
        }
    }
}

//! The online softmax (Milakov and Gimelshein 2018), in base 2 and with one query in each lane.

use pulp::{Simd, WithSimd};

use crate::kernels::bf16::Bf16Set;
use crate::kernels::functions::{exp2_of_negative, rough_exp2};
use crate::simd::InstructionSet;
use crate::vector::{MAX_LANES, ROUNDER, Vector};

/// The queries in a block, which is the widest tile of any instruction set.
pub(super) const BLOCK_QUERIES: usize = 4 * MAX_LANES;

/// The integer that stands for the greatest weight of a query in a block of keys.
pub(super) const GREATEST_WEIGHT: f32 = 16384.0;

/// The form in which weights replace their scores.
#[derive(Clone, Copy)]
pub(super) enum Weights {
    F32,
    /// Each row has the weights of two keys.
    Bf16(Bf16Set),
    /// The same with 16-bit integers, for values whose unit is worth this much. Bytes would round
    /// the many small weights to zero, beside the one or two tokens that draw most of the attention.
    Integers(f32),
}

/// What each query of a block remembers of the keys so far.
#[repr(align(64))]
pub(super) struct OnlineSoftmax {
    greatest: [f32; BLOCK_QUERIES],
    /// The sum of the weights, where the greatest score weighs 1.
    pub totals: [f32; BLOCK_QUERIES],
    /// What the last update multiplied all earlier weights by.
    pub corrections: [f32; BLOCK_QUERIES],
    /// What one unit of the product of the last update's integer weights and their values is worth.
    pub steps: [f32; BLOCK_QUERIES],
    /// A weight is 2 to the power of its score times this, which must be 1 for narrow weights.
    scale: f32,
}

impl OnlineSoftmax {
    #[inline(always)]
    pub fn new(scale: f32) -> Self {
        // The greatest score is finite even while all keys are masked, so that it can be subtracted.
        let (greatest, zeros) = ([f32::MIN; BLOCK_QUERIES], [0.0; BLOCK_QUERIES]);
        Self { greatest, totals: zeros, corrections: zeros, steps: zeros, scale }
    }

    /// Replaces `scores`, which are `[keys, width]` with a width of whole vectors, by their weights.
    pub fn update(&mut self, set: InstructionSet, scores: &mut [f32], width: usize, form: Weights) {
        let mut first = 0;
        while first < width {
            let (state, scores) = (&mut *self, &mut *scores);
            match (width - first) >> set.lanes().ilog2() {
                1 => set.run(Update::<1> { state, scores, width, first, form }),
                2 => set.run(Update::<2> { state, scores, width, first, form }),
                3 => set.run(Update::<3> { state, scores, width, first, form }),
                _ => set.run(Update::<4> { state, scores, width, first, form }),
            }
            first += 4 * set.lanes();
        }
    }
}

/// The update of `VECTORS` vectors of queries from `first` on.
struct Update<'a, const VECTORS: usize> {
    state: &'a mut OnlineSoftmax,
    scores: &'a mut [f32],
    width: usize,
    first: usize,
    form: Weights,
}

impl<const VECTORS: usize> WithSimd for Update<'_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (width, first, lanes) = (self.width, self.first, S::F32_LANES);
        let mut in_block = [Vector::splat(simd, f32::MIN); VECTORS];
        for row in self.scores.chunks(width) {
            let row = &row[first..][..VECTORS * lanes];
            for vector in 0..VECTORS {
                in_block[vector] = in_block[vector].max(Vector::load(simd, &row[vector * lanes..]));
            }
        }
        let (mut before, mut greatest) = (in_block, in_block);
        for vector in 0..VECTORS {
            before[vector] = Vector::load(simd, &self.state.greatest[first + vector * lanes..]);
            greatest[vector] = before[vector].max(in_block[vector]);
        }

        let mut totals = match self.form {
            Weights::F32 => self.weigh(simd, greatest),
            Weights::Bf16(bf16) => self.weigh_pairs(simd, greatest, Some(bf16)),
            Weights::Integers(_) => self.weigh_pairs(simd, in_block, None),
        };
        for vector in 0..VECTORS {
            let (state, at) = (&mut *self.state, first + vector * lanes);
            if let Weights::Integers(value_step) = self.form {
                let share = exp2_of_negative(in_block[vector] - greatest[vector]);
                let step = share * GREATEST_WEIGHT.recip();
                totals[vector] = totals[vector] * step;
                (step * value_step).store(&mut state.steps[at..]);
            }
            let correction = exp2_of_negative((before[vector] - greatest[vector]) * state.scale);
            let total = Vector::load(simd, &state.totals[at..]).mul_add(correction, totals[vector]);
            greatest[vector].store(&mut state.greatest[at..]);
            total.store(&mut state.totals[at..]);
            correction.store(&mut state.corrections[at..]);
        }
    }
}

impl<const VECTORS: usize> Update<'_, VECTORS> {
    /// Stores weights in f32, where a score of `top` weighs 1, and gives their sums.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, top: [Vector<S>; VECTORS]) -> [Vector<S>; VECTORS] {
        let (mut totals, scale) = ([Vector::splat(simd, 0.0); VECTORS], self.state.scale);
        for row in self.scores.chunks_mut(self.width) {
            let row = &mut row[self.first..][..VECTORS * S::F32_LANES];
            for vector in 0..VECTORS {
                let scores = &mut row[vector * S::F32_LANES..];
                let weights = exp2_of_negative((Vector::load(simd, scores) - top[vector]) * scale);
                weights.store(scores);
                totals[vector] = totals[vector] + weights;
            }
        }
        totals
    }

    /// [`Self::weigh`] in pairs of bf16 values, or else of integers up to [`GREATEST_WEIGHT`].
    #[inline(always)]
    fn weigh_pairs<S: Simd>(
        &mut self,
        simd: S,
        top: [Vector<S>; VECTORS],
        bf16: Option<Bf16Set>,
    ) -> [Vector<S>; VECTORS] {
        let (lanes, zero) = (S::F32_LANES, Vector::splat(simd, 0.0));
        let factor = if bf16.is_some() { 1.0 } else { GREATEST_WEIGHT };
        let (mut totals, mut source, mut target) = ([zero; VECTORS], self.first, self.first);
        while source < self.scores.len() {
            let mut weights = [[zero; VECTORS]; 2];
            for weights in &mut weights {
                // An odd last key is paired with a weight of zero.
                let Some(row) = self.scores.get(source..source + VECTORS * lanes) else { break };
                for vector in 0..VECTORS {
                    let scores = Vector::load(simd, &row[vector * lanes..]);
                    weights[vector] = rough_exp2(scores - top[vector], factor);
                    totals[vector] = totals[vector] + weights[vector];
                }
                source += self.width;
            }
            let row = &mut self.scores[target..][..VECTORS * lanes];
            for vector in 0..VECTORS {
                let (first, second) = (weights[0][vector], weights[1][vector]);
                let pair = match bf16 {
                    Some(bf16) => bf16.zip(first, second),
                    None => (first + ROUNDER).zip_low_halves(second + ROUNDER),
                };
                pair.store(&mut row[vector * lanes..]);
            }
            target += self.width;
        }
        totals
    }
}

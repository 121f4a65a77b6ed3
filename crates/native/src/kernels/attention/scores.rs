//! Transposed scores, with one query in each lane, and what relative positions do to them.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use pulp::Simd;

use super::positions::ByOffset;
use crate::vector::Vector;

/// The scores of some queries and keys as `[keys, width]`.
pub(super) struct Scores<'a> {
    pub values: &'a mut [f32],
    pub queries: Range<usize>,
    pub keys: Range<usize>,
    /// The number of queries, filled up to whole vectors.
    pub width: usize,
}

impl Scores<'_> {
    /// Adds `biases`, given the factor that the softmax is yet to apply.
    #[inline(always)]
    pub fn add_biases<S: Simd>(&mut self, simd: S, biases: Option<&ByOffset<f32>>, scale: f32) {
        let Some(biases) = biases else { return };
        let factor = Vector::splat(simd, LOG2_E / scale);
        for (key, scores) in self.keys.clone().zip(self.values.chunks_mut(self.width)) {
            let biases = biases.starting_at(self.queries.start, key).chunks(S::F32_LANES);
            for (scores, biases) in scores.chunks_exact_mut(S::F32_LANES).zip(biases) {
                let biases = Vector::load(simd, biases);
                biases.mul_add(factor, Vector::load(simd, scores)).store(scores);
            }
        }
    }

    /// Gives −∞ to each pair that is further apart than `radius`.
    #[inline(always)]
    pub fn mask<S: Simd>(&mut self, simd: S, radius: usize) {
        let Self { queries, keys, .. } = self;
        if keys.end <= queries.start + radius + 1 && queries.end <= keys.start + radius + 1 {
            return;
        }
        let masked = Vector::splat(simd, f32::NEG_INFINITY);
        for (key, scores) in keys.clone().zip(self.values.chunks_mut(self.width)) {
            // The queries that see this key, counted from the block's first.
            let start = key.saturating_sub(radius + queries.start) as f32;
            let end = (key + radius + 1).saturating_sub(queries.start) as f32;
            let mut lanes = Vector::lane_indices(simd);
            for scores in scores.chunks_exact_mut(S::F32_LANES) {
                let until_end = lanes.if_below(end, Vector::load(simd, scores), masked);
                lanes.if_below(start, masked, until_end).store(scores);
                lanes = lanes + S::F32_LANES as f32;
            }
        }
    }
}

//! Rotary positions: each pair of a head's values turns by an angle that grows with the position.

use pulp::Simd;

use crate::vector::Vector;

/// The cosines and sines of one sequence's angles, which all its heads share.
pub(super) struct Rotations {
    /// For each token, the cosine of each pair's angle and then the sine.
    values: Vec<f32>,
    pairs: usize,
}

impl Rotations {
    pub fn new(frequencies: &[f32], positions: &[i32]) -> Self {
        let pairs = frequencies.len();
        let mut values = vec![0.0; 2 * pairs * positions.len()];
        for (row, &position) in values.chunks_exact_mut(2 * pairs).zip(positions) {
            for (pair, frequency) in frequencies.iter().enumerate() {
                (row[pairs + pair], row[pair]) = (position as f32 * frequency).sin_cos();
            }
        }
        Self { values, pairs }
    }

    /// Fills each row of `output` with one token's turned head. Those start `stride` apart in `heads`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, heads: &[f32], stride: usize, output: &mut [f32]) {
        let (pairs, width) = (self.pairs, 2 * self.pairs);
        let rows = output.chunks_exact_mut(width).zip(self.values.chunks_exact(width));
        for (token, (output, angles)) in rows.enumerate() {
            let head = &heads[token * stride..][..width];
            for start in (0..pairs).step_by(S::F32_LANES) {
                let (low, high) = (start..pairs, pairs + start..width);
                let cos = Vector::load(simd, &angles[low.clone()]);
                let sin = Vector::load(simd, &angles[high.clone()]);
                let x = Vector::load(simd, &head[low.clone()]);
                let y = Vector::load(simd, &head[high.clone()]);
                (x * cos - y * sin).store(&mut output[low]);
                (y * cos + x * sin).store(&mut output[high]);
            }
        }
    }
}

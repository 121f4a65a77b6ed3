//! Rotary positions: each pair of a head's values turns by an angle that grows with the position.

use pulp::Simd;

use crate::vector::Vector;

/// The cosines and sines of the angles at the positions from 0 on.
pub(super) struct Rotations {
    /// For each position, the cosine of each pair's angle and then the sine.
    values: Vec<f32>,
    pairs: usize,
}

impl Rotations {
    pub fn new(frequencies: &[f32], positions: usize) -> Self {
        let pairs = frequencies.len();
        let mut values = vec![0.0; 2 * pairs * positions];
        for (position, row) in values.chunks_exact_mut(2 * pairs).enumerate() {
            for (pair, frequency) in frequencies.iter().enumerate() {
                (row[pairs + pair], row[pair]) = (position as f32 * frequency).sin_cos();
            }
        }
        Self { values, pairs }
    }

    /// Fills `output` with one token's turned `head`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, position: usize, head: &[f32], output: &mut [f32]) {
        let (pairs, width) = (self.pairs, 2 * self.pairs);
        let angles = &self.values[position * width..][..width];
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

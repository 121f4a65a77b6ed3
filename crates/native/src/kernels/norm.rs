//! Layer normalization for training, forward and backward.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::rows::{self, MIN_TASK_VALUES, Moments};
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// The rows of a task of the backward pass. Each task has its own sums for the weights' gradients,
/// so this number, and not that of the threads, fixes the order of their additions.
const TASK_ROWS: usize = 64;

/// Layer normalization of each row of `x`, which is `[N, W]`, with a `scale` of `[W]`.
pub(crate) struct Norm<'a> {
    pub set: InstructionSet,
    pub x: &'a [f32],
    pub scale: &'a [f32],
    pub epsilon: f32,
}

impl Norm<'_> {
    /// Overwrites `output`, which is `[N, W]`.
    pub fn forward(&self, shift: Option<&[f32]>, output: &mut [f32]) {
        assert_eq!(output.len(), self.x.len());
        let task = MIN_TASK_VALUES.next_multiple_of(self.scale.len());
        self.x.par_chunks(task).zip(output.par_chunks_mut(task)).for_each(|(x, output)| {
            self.set.run(Forward { norm: Norm { x, ..*self }, shift, output });
        });
    }

    /// Overwrites the three gradients, given that of the output.
    pub fn backward(
        &self,
        upstream: &[f32],
        x_gradient: &mut [f32],
        scale_gradient: &mut [f32],
        shift_gradient: &mut [f32],
    ) {
        assert_eq!([upstream.len(), x_gradient.len()], [self.x.len(); 2]);
        let width = self.scale.len();
        let task = TASK_ROWS * width;
        let mut sums = vec![0.0; self.x.len().div_ceil(task) * 2 * width];
        let inputs = self.x.par_chunks(task).zip(upstream.par_chunks(task));
        let outputs = x_gradient.par_chunks_mut(task).zip(sums.par_chunks_mut(2 * width));
        inputs.zip(outputs).for_each(|((x, upstream), (x_gradient, sums))| {
            self.set.run(Backward { norm: Norm { x, ..*self }, upstream, x_gradient, sums });
        });
        scale_gradient.fill(0.0);
        shift_gradient.fill(0.0);
        for sums in sums.chunks_exact(2 * width) {
            rows::add(scale_gradient, &sums[..width]);
            rows::add(shift_gradient, &sums[width..]);
        }
    }
}

struct Forward<'a> {
    norm: Norm<'a>,
    shift: Option<&'a [f32]>,
    output: &'a mut [f32],
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Norm { x, scale, epsilon, .. } = self.norm;
        let width = scale.len();
        for (x, output) in x.chunks_exact(width).zip(self.output.chunks_exact_mut(width)) {
            let moments = Moments::of(simd, x, epsilon);
            for at in (0..width).step_by(S::F32_LANES) {
                let standard = moments.standardize(Vector::load(simd, &x[at..]));
                let shift = Vector::load(simd, self.shift.map_or(&[], |shift| &shift[at..]));
                standard.mul_add(Vector::load(simd, &scale[at..]), shift).store(&mut output[at..]);
            }
        }
    }
}

struct Backward<'a> {
    norm: Norm<'a>,
    upstream: &'a [f32],
    x_gradient: &'a mut [f32],
    /// What these rows add to the scale's gradient, and then to the shift's.
    sums: &'a mut [f32],
}

impl WithSimd for Backward<'_> {
    type Output = ();

    /// With z the standardized row and g its gradient, x's is `(g − mean(g) − z mean(g z)) / σ`.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Norm { x, scale, epsilon, .. } = self.norm;
        let width = scale.len();
        let (scale_sums, shift_sums) = self.sums.split_at_mut(width);
        let inputs = x.chunks_exact(width).zip(self.upstream.chunks_exact(width));
        for ((x, upstream), x_gradient) in inputs.zip(self.x_gradient.chunks_exact_mut(width)) {
            let moments = Moments::of(simd, x, epsilon);
            let [mut sum, mut weighted_sum] = [Vector::splat(simd, 0.0); 2];
            for at in (0..width).step_by(S::F32_LANES) {
                let z = moments.standardize(Vector::load(simd, &x[at..]));
                let upstream = Vector::load(simd, &upstream[at..]);
                let g = upstream * Vector::load(simd, &scale[at..]);
                (sum, weighted_sum) = (sum + g, g.mul_add(z, weighted_sum));
                let (scale_sums, shift_sums) = (&mut scale_sums[at..], &mut shift_sums[at..]);
                upstream.mul_add(z, Vector::load(simd, scale_sums)).store(scale_sums);
                (upstream + Vector::load(simd, shift_sums)).store(shift_sums);
            }
            let (mean, slope) = (sum.sum() / width as f32, weighted_sum.sum() / width as f32);
            for at in (0..width).step_by(S::F32_LANES) {
                let z = moments.standardize(Vector::load(simd, &x[at..]));
                let g = Vector::load(simd, &upstream[at..]) * Vector::load(simd, &scale[at..]);
                ((g - mean - z * slope) * moments.factor).store(&mut x_gradient[at..]);
            }
        }
    }
}

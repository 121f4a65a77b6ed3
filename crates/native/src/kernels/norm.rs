//! Layer normalization for training, forward and backward.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::layer_norm::Moments;
use super::rows::{self, MIN_TASK_VALUES};
use super::tasks;
use crate::prefetch::Rectangle;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// The rows of a task of the backward pass. Each task has its own sums for the weights' gradients,
/// so this number, and not that of the threads, fixes the order of their additions.
const TASK_ROWS: usize = 64;

/// Rows are measured this many at a time, so that their long chains of additions overlap.
const GROUP: usize = 4;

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
        tasks::for_each(self.x.chunks(task).zip(output.chunks_mut(task)), |(x, output)| {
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
        let inputs = self.x.chunks(task).zip(upstream.chunks(task));
        let outputs = x_gradient.chunks_mut(task).zip(sums.chunks_mut(2 * width));
        tasks::for_each(inputs.zip(outputs), |((x, upstream), (x_gradient, sums))| {
            self.set.run(Backward { norm: Norm { x, ..*self }, upstream, x_gradient, sums });
        });
        scale_gradient.fill(0.0);
        shift_gradient.fill(0.0);
        for sums in sums.chunks_exact(2 * width) {
            rows::add(scale_gradient, &sums[..width]);
            rows::add(shift_gradient, &sums[width..]);
        }
    }

    /// A row's moments. Rows are asked for in order, and `group` keeps those of the next few.
    #[inline(always)]
    fn moments<S: Simd>(&self, simd: S, row: usize, group: &mut [Moments; GROUP]) -> Moments {
        if row.is_multiple_of(GROUP) {
            let rows = self.x[row * self.scale.len()..].chunks_exact(self.scale.len());
            for (moments, values) in group.iter_mut().zip(rows) {
                *moments = Moments::of(simd, values, self.epsilon);
            }
        }
        group[row % GROUP]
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
        let Norm { x, scale, .. } = self.norm;
        let (width, mut group) = (scale.len(), [Moments::default(); GROUP]);
        let shift = self.shift.map(|shift| &shift[..width]);
        for (row, output) in self.output.chunks_exact_mut(width).enumerate() {
            let (x, moments) =
                (&x[row * width..][..width], self.norm.moments(simd, row, &mut group));
            for_each_vector::<S>(
                width,
                #[inline(always)]
                |at| {
                    let standard = moments.standardize(load(simd, x, &at));
                    let shift = match shift {
                        Some(shift) => load(simd, shift, &at),
                        None => standard.constant(0.0),
                    };
                    standard.mul_add(load(simd, scale, &at), shift).store(&mut output[at]);
                },
            );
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
        let Norm { x, scale, .. } = self.norm;
        let (width, mut group) = (scale.len(), [Moments::default(); GROUP]);
        let (scale_sums, shift_sums) = self.sums[..2 * width].split_at_mut(width);
        for (row, x_gradient) in self.x_gradient.chunks_exact_mut(width).enumerate() {
            let (x, upstream) =
                (&x[row * width..][..width], &self.upstream[row * width..][..width]);
            // The forward pass wrote x long ago, so it comes from memory.
            Rectangle::new(x.as_ptr().wrapping_add(2 * GROUP * width), 1, width, 0)
                .prefetch_rows(1);
            let moments = self.norm.moments(simd, row, &mut group);
            let [mut sum, mut weighted_sum] = [Vector::splat(simd, 0.0); 2];
            for_each_vector::<S>(
                width,
                #[inline(always)]
                |at| {
                    let (z, upstream) =
                        (moments.standardize(load(simd, x, &at)), load(simd, upstream, &at));
                    let g = upstream * load(simd, scale, &at);
                    (sum, weighted_sum) = (sum + g, g.mul_add(z, weighted_sum));
                    upstream
                        .mul_add(z, load(simd, scale_sums, &at))
                        .store(&mut scale_sums[at.clone()]);
                    (upstream + load(simd, shift_sums, &at)).store(&mut shift_sums[at]);
                },
            );
            let (mean, slope) = (sum.sum() / width as f32, weighted_sum.sum() / width as f32);
            for_each_vector::<S>(
                width,
                #[inline(always)]
                |at| {
                    let z = moments.standardize(load(simd, x, &at));
                    let g = load(simd, upstream, &at) * load(simd, scale, &at);
                    ((g - mean - z * slope) * moments.factor).store(&mut x_gradient[at]);
                },
            );
        }
    }
}

/// Calls `work` with each vector's columns. The compiler knows the number of all but the last's.
#[inline(always)]
fn for_each_vector<S: Simd>(width: usize, mut work: impl FnMut(Range<usize>)) {
    let mut first = 0;
    while width - first >= S::F32_LANES {
        work(first..first + S::F32_LANES);
        first += S::F32_LANES;
    }
    if first < width {
        work(first..width);
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, row: &[f32], columns: &Range<usize>) -> Vector<S> {
    Vector::load(simd, &row[columns.clone()])
}

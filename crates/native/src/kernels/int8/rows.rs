//! From rows of activations to bytes.

use std::ops::Range;

use pulp::Simd;

use crate::kernels::shared_output::SharedOutput;
use crate::kernels::submatrix::Submatrix;
use crate::vector::{ROUNDER, Vector};

/// The steps of depth in a word.
pub(super) const QUAD: usize = 4;
/// A group's depth is a multiple of this.
pub(super) const OCTET: usize = 2 * QUAD;

/// The values that share a scale in a feed-forward layer's hidden rows. One large activation then
/// coarsens only its own group, and a task can quantize a group as soon as it has computed it.
const GROUP: usize = 384;

/// The most values that share a scale in the residual stream.
const MAX_STREAM_GROUP: usize = 1024;

/// The rows whose scales are found together, in the lanes of a vector.
const TOGETHER: usize = 8;

/// The words after a group's bytes.
pub(super) const SCALE_WORDS: usize = 2;

/// The layout of a quantized row.
///
/// Each group has its bytes, filled up to whole octets, and then a step and an offset: a byte `b`
/// stands for `step × (b + offset)`. The row ends with the values of the outlier channels in f32.
/// The filling and the outliers' own bytes may be anything, since their weights are zeros.
pub(crate) struct ByteRows {
    pub width: usize,
    /// The values in each group but the last, which are whole octets.
    pub(super) group: usize,
    pub(super) groups: usize,
    pub(super) outliers: Vec<usize>,
    /// If there are outliers, 0 for each and 1 for every other channel.
    mask: Vec<f32>,
    /// The least byte: 0, or −128 for instructions that take signed ones.
    least: f32,
}

impl ByteRows {
    /// The layout of rows of a width that no norm has.
    pub fn in_groups(least: f32, width: usize) -> Self {
        Self::new(least, width, GROUP, Vec::new())
    }

    /// The layout of rows that have one scale.
    pub fn in_one_group(least: f32, width: usize) -> Self {
        Self::new(least, width, usize::MAX, Vec::new())
    }

    /// The layout of rows of the residual stream, whose `outliers` stay in f32.
    pub fn with_outliers(least: f32, width: usize, outliers: Vec<usize>) -> Self {
        Self::new(least, width, MAX_STREAM_GROUP, outliers)
    }

    fn new(least: f32, width: usize, group: usize, outliers: Vec<usize>) -> Self {
        let mut mask = vec![1.0; if outliers.is_empty() { 0 } else { width }];
        outliers.iter().for_each(|&channel| mask[channel] = 0.0);
        let group = group.min(width.next_multiple_of(OCTET));
        Self { width, group, groups: width.div_ceil(group), outliers, mask, least }
    }

    /// The bytes in all the groups, with the filling.
    #[inline]
    pub fn depth(&self) -> usize {
        self.width.next_multiple_of(OCTET)
    }

    #[inline]
    pub fn words(&self) -> usize {
        self.depth() / QUAD + self.groups * SCALE_WORDS + self.outliers.len()
    }

    /// The lines in a panel of weights for such rows.
    #[inline]
    pub(super) fn panel_lines(&self) -> usize {
        self.depth() / QUAD + self.groups + 2 + self.outliers.len()
    }

    /// The number of columns that must be quantized together.
    pub fn span(&self) -> usize {
        if self.outliers.is_empty() { self.group } else { self.width }
    }

    /// Quantizes `source`, whose columns are whole [spans](Self::span) or end with the row.
    ///
    /// # Safety
    ///
    /// Nothing else may use the words of those rows and columns meanwhile.
    #[inline(always)]
    pub(in crate::kernels) unsafe fn quantize<S: Simd>(
        &self,
        simd: S,
        source: &Submatrix<'_>,
        output: SharedOutput<'_>,
    ) {
        let first_word = source.columns.start / self.group * (self.group / QUAD + SCALE_WORDS);
        for first_row in source.rows.clone().step_by(TOGETHER) {
            let rows = first_row..source.rows.end.min(first_row + TOGETHER);
            let (mut first, mut at) = (source.columns.start, first_word);
            while first < source.columns.end {
                let columns = first..source.columns.end.min(first + self.group);
                let mut ranges = [[0.0; TOGETHER]; 2];
                for (index, row) in rows.clone().enumerate() {
                    [ranges[0][index], ranges[1][index]] =
                        self.range(simd, source.row(row, &columns), &columns);
                }
                let Scales { steps, factors, zeros } = Scales::of(ranges, self.least);
                let byte_words = columns.len().next_multiple_of(OCTET) / QUAD;
                let place = at..at + byte_words + SCALE_WORDS;
                for (index, row) in rows.clone().enumerate() {
                    let (step, factor, zero) = (steps[index], factors[index], zeros[index]);
                    // SAFETY: these are the words of one of the rectangle's groups.
                    let (bytes, scale) =
                        unsafe { output.row(row, &place) }.split_at_mut(byte_words);
                    let bytes = bytemuck::cast_slice_mut(bytes);
                    round_to_bytes(
                        simd,
                        source.row(row, &columns),
                        (factor, ROUNDER + zero),
                        bytes,
                    );
                    scale.copy_from_slice(&[step, -zero]);
                }
                (first, at) = (columns.end, place.end);
            }
            for row in if self.outliers.is_empty() { 0..0 } else { rows } {
                let values = source.row(row, &(0..self.width));
                // SAFETY: a span with outliers is the whole row.
                let words = unsafe { output.row(row, &(at..at + self.outliers.len())) };
                words.iter_mut().zip(&self.outliers).for_each(|(word, &it)| *word = values[it]);
            }
        }
    }

    /// How far `values`, but for the outliers, reach above and below zero.
    #[inline(always)]
    fn range<S: Simd>(&self, simd: S, values: &[f32], columns: &Range<usize>) -> [f32; 2] {
        let (whole, mut extremes) = (values.chunks_exact(S::F32_LANES), Extremes::new(simd));
        let rest = Vector::load(simd, whole.remainder());
        if let Some(mask) = self.mask.get(columns.clone()) {
            let mask = mask.chunks_exact(S::F32_LANES);
            extremes.include(rest * Vector::load(simd, mask.remainder()));
            for (values, mask) in whole.zip(mask) {
                extremes.include(Vector::load(simd, values) * Vector::load(simd, mask));
            }
        } else {
            extremes.include(rest);
            for values in whole {
                extremes.include(Vector::load(simd, values));
            }
        }
        extremes.magnitudes()
    }
}

#[derive(Default)]
struct Scales {
    steps: [f32; TOGETHER],
    /// The steps' reciprocals.
    factors: [f32; TOGETHER],
    /// The bytes that stand for 0.0.
    zeros: [f32; TOGETHER],
}

impl Scales {
    /// Spreads each range over all the bytes from `least` on, with 0.0 exactly on one of them.
    #[inline(always)]
    fn of([above, below]: [[f32; TOGETHER]; 2], least: f32) -> Self {
        let mut scales = Self::default();
        for row in 0..TOGETHER {
            // One step is spare, for rounding the zero point up. A NaN passes to the step.
            let step = above[row] * (1.0 / 254.0) + below[row] * (1.0 / 254.0);
            scales.steps[row] = invertible(step);
            scales.factors[row] = scales.steps[row].recip();
            scales.zeros[row] = (below[row] * scales.factors[row]).ceil() + least;
        }
        scales
    }
}

/// The greatest and the least of some floats and zero, found by their bits so that no NaN is dropped.
struct Extremes<S: Simd> {
    simd: S,
    /// As signed integers, positive floats are in order, and above the negative ones.
    above: S::i32s,
    /// As unsigned integers, negative floats are in order of magnitude, and above the positive ones.
    below: S::u32s,
}

impl<S: Simd> Extremes<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { simd, above: simd.splat_i32s(0), below: simd.splat_u32s((-0.0_f32).to_bits()) }
    }

    #[inline(always)]
    fn include(&mut self, values: Vector<S>) {
        self.above = self.simd.max_i32s(self.above, self.simd.transmute_i32s_u32s(values.bits()));
        self.below = self.simd.max_u32s(self.below, values.bits());
    }

    #[inline(always)]
    fn magnitudes(self) -> [f32; 2] {
        let above = Vector::from_bits(self.simd, self.simd.transmute_u32s_i32s(self.above));
        [above.greatest_bits(), Vector::from_bits(self.simd, self.below).greatest_bits().abs()]
    }
}

/// `step`, or the least one that has a finite reciprocal. A NaN stays one.
#[inline(always)]
pub(in crate::kernels) fn invertible(step: f32) -> f32 {
    if step < f32::MIN_POSITIVE { f32::MIN_POSITIVE } else { step }
}

/// Stores the lowest byte of each `value × factor + term`, where the term includes [`ROUNDER`].
#[inline(always)]
pub(super) fn round_to_bytes<S: Simd>(
    simd: S,
    values: &[f32],
    (factor, term): (f32, f32),
    bytes: &mut [u8],
) {
    let (lanes, factor, term) =
        (S::F32_LANES, Vector::splat(simd, factor), Vector::splat(simd, term));
    let whole = values.chunks_exact(lanes);
    let (rest, mut bytes) = (whole.remainder(), bytes[..values.len()].chunks_exact_mut(lanes));
    for (values, bytes) in whole.zip(&mut bytes) {
        bytes.copy_from_slice(
            &Vector::load(simd, values).mul_add(factor, term).low_bytes()[..lanes],
        );
    }
    if !rest.is_empty() {
        let last = Vector::load(simd, rest).mul_add(factor, term).low_bytes();
        bytes.into_remainder().copy_from_slice(&last[..rest.len()]);
    }
}

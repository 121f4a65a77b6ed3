//! Copies between a head's scattered rows and the contiguous scratch that products work in.

use pulp::Simd;

use super::head::Rows;
use super::words::Words;
use crate::buffer::LINE;
use crate::kernels::floats::{Floats, FloatsMut, store_bf16};
use crate::kernels::shared_output::SharedOutput;
use crate::vector::{MAX_LANES, Vector};

/// The vectors of queries in a block of scores.
pub(super) const BLOCK_VECTORS: usize = 2;

/// The most keys in a block of scores, which then stays in the L1 cache. It is even.
pub(super) const BLOCK_KEYS: usize = 96;

/// The sizes of one head's scratch.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The tokens in the sequence.
    pub length: usize,
    /// The most queries in a block.
    pub block: usize,
    /// The words that hold D values.
    pub depth: usize,
    /// `depth`, filled up to whole vectors.
    pub padded_depth: usize,
    /// The values in `padded_depth` words. A row of sums has as many: first one for the first value
    /// of each word, and then, if words are pairs, one for the second.
    pub padded: usize,
}

impl Sizes {
    #[inline(always)]
    pub fn new(lanes: usize, word_values: usize, length: usize, head_width: usize) -> Self {
        let depth = head_width.div_ceil(word_values);
        let padded_depth = depth.next_multiple_of(lanes);
        let (block, padded) = (BLOCK_VECTORS * lanes, word_values * padded_depth);
        Self { length, block, depth, padded_depth, padded }
    }
}

/// The scratch that [`split`] needs.
pub(super) fn total_len<const N: usize>(parts: [usize; N]) -> usize {
    parts.iter().map(|len| len.next_multiple_of(LINE)).sum()
}

/// Parts of these lengths, each at the start of a cache line.
#[inline(always)]
pub(super) fn split<const N: usize>(mut scratch: &mut [f32], parts: [usize; N]) -> [&mut [f32]; N] {
    parts.map(|len| {
        let part = scratch.split_off_mut(..len.next_multiple_of(LINE));
        &mut part.expect("the scratch suits the longest sequence")[..len]
    })
}

/// Moves one head's rows in and out of words.
#[derive(Clone, Copy)]
pub(super) struct Packer<S, W> {
    pub simd: S,
    pub words: W,
    pub sizes: Sizes,
}

impl<S: Simd, W: Words> Packer<S, W> {
    /// The values in a vector of words.
    const SPAN: usize = S::F32_LANES * W::VALUES;

    /// Packs rows for a product whose depth is D: `[rows, padded_depth]` words.
    #[inline(always)]
    pub fn pack(self, source: Floats<'_>, rows: &Rows, packed: &mut [f32]) {
        let (simd, stride) = (self.simd, self.sizes.padded_depth);
        let end = rows.values(rows.count - 1).end;
        assert!(end <= source.len() && rows.count * stride <= packed.len());
        // The loop is short, so that many rows are on their way from memory at a time.
        let whole = match source {
            Floats::F32(values) if W::VALUES == 1 => {
                // SAFETY: the assertion covers both sides.
                unsafe { self.copy_whole_vectors(values, rows, packed) }
            }
            Floats::Bf16(values) if W::VALUES == 2 => {
                // SAFETY: the assertion covers both sides.
                unsafe { self.copy_whole_vectors(values, rows, packed) }
            }
            _ => 0,
        };
        for vector in whole..stride / S::F32_LANES {
            for row in 0..rows.count {
                let values = rows.values(row);
                let values = values.start + vector * Self::SPAN..values.end;
                let words = match source {
                    Floats::Bf16(source) if W::VALUES == 2 => {
                        let mut words = [0.0; MAX_LANES];
                        bytemuck::cast_slice_mut(&mut words)[..values.len()]
                            .copy_from_slice(&source[values]);
                        Vector::load(simd, &words)
                    }
                    _ => source.load(simd, values),
                };
                words.store(&mut packed[row * stride + vector * S::F32_LANES..]);
            }
        }
    }

    /// Copies the vectors of words that the rows fill, and gives their number.
    ///
    /// # Safety
    ///
    /// `source` and `packed` must hold the rows, and a word must be `W::VALUES` of `T`.
    #[inline(always)]
    unsafe fn copy_whole_vectors<T>(self, source: &[T], rows: &Rows, packed: &mut [f32]) -> usize {
        let whole = rows.columns.len() / Self::SPAN;
        for vector in 0..whole {
            for row in 0..rows.count {
                let from = rows.values(row).start + vector * Self::SPAN;
                let to = row * self.sizes.padded_depth + vector * S::F32_LANES;
                // SAFETY: the vector lies within a row, for which the caller vouches.
                unsafe {
                    Vector::read(self.simd, source.as_ptr().add(from).cast())
                        .write(packed.as_mut_ptr().add(to));
                }
            }
        }
        whole
    }

    /// Packed rows, for a product whose depth runs down them: `[count / W::VALUES, padded]` words.
    ///
    /// Words of one value already suit that, and leave `steps` unused.
    #[inline(always)]
    pub fn steps<'a>(self, packed: &'a [f32], count: usize, steps: &'a mut [f32]) -> &'a [f32] {
        if W::VALUES == 1 {
            return packed;
        }
        let (simd, Sizes { padded_depth, padded, .. }) = (self.simd, self.sizes);
        let pairs = packed[..count * padded_depth].chunks(padded);
        for (rows, step) in pairs.zip(steps.chunks_exact_mut(padded)) {
            for at in (0..padded_depth / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
                let first = Vector::load(simd, &rows[at..at + S::F32_LANES]);
                let second = rows.get(padded_depth + at..padded_depth + at + S::F32_LANES);
                let second = Vector::load(simd, second.unwrap_or(&[]));
                let (a, b, shift) = (first.bits(), second.bits(), simd.splat_u32s(u16::BITS));
                let low = simd.and_u32s(a, simd.splat_u32s(0xffff));
                let low = simd.or_u32s(low, simd.wrapping_dyn_shl_u32s(b, shift));
                let high = simd.and_u32s(b, simd.splat_u32s(0xffff_0000));
                let high = simd.or_u32s(high, simd.wrapping_dyn_shr_u32s(a, shift));
                first.with_bits(low).store(&mut step[at..at + S::F32_LANES]);
                first.with_bits(high).store(&mut step[padded_depth + at..][..S::F32_LANES]);
            }
        }
        steps
    }

    /// Packs a block's rows into `packed`, and into `by_lane`, which is `[padded_depth, block]`.
    ///
    /// The last vector's spare lanes get zeros.
    #[inline(always)]
    pub fn pack_by_lane(
        self,
        source: Floats<'_>,
        rows: &Rows,
        packed: &mut [f32],
        by_lane: &mut [f32],
    ) {
        let (lanes, Sizes { padded_depth, .. }) = (S::F32_LANES, self.sizes);
        let padded_count = rows.count.next_multiple_of(lanes);
        self.pack(source, rows, packed);
        packed[rows.count * padded_depth..padded_count * padded_depth].fill(0.0);
        for row in (0..padded_count).step_by(lanes) {
            for column in (0..padded_depth).step_by(lanes) {
                let square = self.read_square(&packed[row * padded_depth + column..], padded_depth);
                let stride = BLOCK_VECTORS * lanes;
                Self::write_transposed(square, &mut by_lane[column * stride + row..], stride);
            }
        }
    }

    /// Overwrites `rows` with a block's `sums`, which are `[padded, block]`, times their lanes' factors.
    ///
    /// # Safety
    ///
    /// No other thread may be using these rows' columns.
    #[inline(always)]
    pub unsafe fn unpack_by_lane(
        self,
        (sums, factors): (&[f32], [Vector<S>; BLOCK_VECTORS]),
        staging: &mut [f32],
        output: &SharedFloats<'_>,
        rows: &Rows,
    ) {
        let (lanes, Sizes { padded_depth, .. }) = (S::F32_LANES, self.sizes);
        let stride = BLOCK_VECTORS * lanes;
        for (row, factor) in (0..rows.count).step_by(lanes).zip(factors) {
            for column in (0..padded_depth).step_by(lanes) {
                let mut square = [factor; MAX_LANES];
                for (index, words) in square[..lanes].iter_mut().enumerate() {
                    *words = self.round(
                        sums,
                        (column + index) * stride + row,
                        padded_depth * stride,
                        factor,
                    );
                }
                Self::write_transposed(
                    square,
                    &mut staging[row * padded_depth + column..],
                    padded_depth,
                );
            }
        }
        for vector in 0..padded_depth / lanes {
            for row in 0..rows.count {
                let words = Vector::load(
                    self.simd,
                    &staging[row * padded_depth + vector * lanes..][..lanes],
                );
                // SAFETY: the caller has these values to itself.
                unsafe { Self::store(words, output, rows, row, vector) };
            }
        }
    }

    /// Overwrites `rows` with `sums`, which are `[rows, padded]`, times `factor`.
    ///
    /// # Safety
    ///
    /// No other thread may be using these rows' columns.
    #[inline(always)]
    pub unsafe fn unpack(
        self,
        (sums, factor): (&[f32], f32),
        output: &SharedFloats<'_>,
        rows: &Rows,
    ) {
        let (Sizes { padded_depth, padded, .. }, factor) =
            (self.sizes, Vector::splat(self.simd, factor));
        for vector in 0..padded_depth / S::F32_LANES {
            for row in 0..rows.count {
                let words =
                    self.round(sums, row * padded + vector * S::F32_LANES, padded_depth, factor);
                // SAFETY: the caller has these values to itself.
                unsafe { Self::store(words, output, rows, row, vector) };
            }
        }
    }

    /// The words for `factor` times the sums from `at` on. Their second values' lie `gap` further.
    #[inline(always)]
    fn round(self, sums: &[f32], at: usize, gap: usize, factor: Vector<S>) -> Vector<S> {
        let first = Vector::load(self.simd, &sums[at..at + S::F32_LANES]) * factor;
        let Some(pairs) = self.words.pairs() else { return first };
        pairs.zip(first, Vector::load(self.simd, &sums[at + gap..at + gap + S::F32_LANES]) * factor)
    }

    /// Stores one vector of a row's words.
    ///
    /// # Safety
    ///
    /// No other thread may be using these rows' columns.
    #[inline(always)]
    unsafe fn store(
        words: Vector<S>,
        output: &SharedFloats<'_>,
        rows: &Rows,
        row: usize,
        vector: usize,
    ) {
        let (row, first) = (rows.first + row * rows.step, vector * Self::SPAN);
        // SAFETY: the caller has the row to itself. A whole vector is written only where it fits.
        unsafe {
            match output {
                SharedFloats::F32(output) => {
                    words.store(&mut output.row(row, &rows.columns)[first..])
                }
                SharedFloats::Bf16(output) => {
                    let values = &mut output.row(row, &rows.columns)[first..];
                    if W::VALUES == 1 {
                        store_bf16(words, values);
                    } else if values.len() >= Self::SPAN {
                        words.write(values.as_mut_ptr().cast());
                    } else {
                        values.copy_from_slice(
                            &bytemuck::cast_slice(&[words.bits()])[..values.len()],
                        );
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn read_square(self, source: &[f32], stride: usize) -> [Vector<S>; MAX_LANES] {
        assert!(source.len() >= (S::F32_LANES - 1) * stride + S::F32_LANES);
        let mut square = [Vector::splat(self.simd, 0.0); MAX_LANES];
        for (row, vector) in square[..S::F32_LANES].iter_mut().enumerate() {
            // SAFETY: the assertion covers the last row.
            *vector = unsafe { Vector::read(self.simd, source.as_ptr().add(row * stride)) };
        }
        square
    }

    #[inline(always)]
    fn write_transposed(mut square: [Vector<S>; MAX_LANES], target: &mut [f32], stride: usize) {
        assert!(target.len() >= (S::F32_LANES - 1) * stride + S::F32_LANES);
        Vector::transpose(&mut square);
        for (row, vector) in square[..S::F32_LANES].iter().enumerate() {
            // SAFETY: the assertion covers the last row.
            unsafe { vector.write(target.as_mut_ptr().add(row * stride)) };
        }
    }
}

/// A [`SharedOutput`] of either type.
#[derive(Clone, Copy)]
pub(super) enum SharedFloats<'a> {
    F32(SharedOutput<'a, f32>),
    Bf16(SharedOutput<'a, u16>),
}

impl<'a> SharedFloats<'a> {
    pub fn new(values: FloatsMut<'a>, width: usize) -> Self {
        match values {
            FloatsMut::F32(values) => Self::F32(SharedOutput::new(values, width)),
            FloatsMut::Bf16(values) => Self::Bf16(SharedOutput::new(values, width)),
        }
    }
}

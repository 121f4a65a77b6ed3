//! Copies between a head's scattered rows and the contiguous scratch that products work in.

use pulp::Simd;

use super::head::Rows;
use super::words::Words;
use crate::buffer::LINE;
use crate::kernels::floats::{Floats, FloatsMut, store_bf16};
use crate::kernels::panels::{SQUARE, transposed};
use crate::kernels::shared_output::SharedOutput;
use crate::vector::{MAX_LANES, Vector};

/// The vectors of queries in a block of scores.
pub(super) const BLOCK_VECTORS: usize = 2;

/// The most keys in a block of scores, which then stays in the L1 cache. It is even.
pub(super) const BLOCK_KEYS: usize = 96;

/// The sizes of one head's scratch. They are greatest for words of one value.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The tokens in the sequence.
    pub length: usize,
    /// The most queries in a block.
    pub block: usize,
    /// D, filled up to whole vectors.
    pub padded: usize,
    /// The words that hold D values.
    pub depth: usize,
    /// `depth`, filled up to whole vectors.
    pub padded_depth: usize,
}

impl Sizes {
    #[inline(always)]
    pub fn new<W: Words>(lanes: usize, length: usize, head_width: usize) -> Self {
        let depth = head_width.div_ceil(W::VALUES);
        Self {
            length,
            block: BLOCK_VECTORS * lanes,
            padded: head_width.next_multiple_of(lanes),
            depth,
            padded_depth: depth.next_multiple_of(lanes),
        }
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

/// Packs rows for a product whose depth is D: `[rows, padded_depth]` words.
#[inline(always)]
pub(super) fn pack<S: Simd, W: Words>(
    simd: S,
    source: Floats<'_>,
    rows: &Rows,
    packed: &mut [f32],
) {
    let (lanes, span) = (S::F32_LANES, S::F32_LANES * W::VALUES);
    let vectors = rows.columns.len().div_ceil(span);
    for row in 0..rows.count {
        let values = rows.values(row);
        for vector in 0..vectors {
            let values = values.start + vector * span..values.end;
            let words = match source {
                Floats::Bf16(source) if W::VALUES == 2 => load_pairs(simd, &source[values]),
                _ => source.load(simd, values),
            };
            words.store(&mut packed[(row * vectors + vector) * lanes..][..lanes]);
        }
    }
}

/// The first two lanes' worth of bf16 `values` as words, filled up with zeros if there are too few.
#[inline(always)]
fn load_pairs<S: Simd>(simd: S, values: &[u16]) -> Vector<S> {
    if values.len() >= 2 * S::F32_LANES {
        // SAFETY: two values are as long as a lane, and the read needs no alignment.
        return unsafe { Vector::read(simd, values.as_ptr().cast()) };
    }
    let mut words = [0.0; MAX_LANES];
    bytemuck::cast_slice_mut(&mut words)[..values.len()].copy_from_slice(values);
    Vector::load(simd, &words)
}

/// Packs rows for a product whose depth runs down them: `[rows / W::VALUES, padded]` words.
///
/// For words of one value, that is what [`pack`] does.
#[inline(always)]
pub(super) fn pack_steps<S: Simd, W: Words>(
    simd: S,
    source: Floats<'_>,
    rows: &Rows,
    packed: &mut [f32],
) {
    if W::VALUES == 1 {
        return pack::<S, W>(simd, source, rows, packed);
    }
    let (lanes, vectors) = (S::F32_LANES, rows.columns.len().div_ceil(S::F32_LANES));
    for step in 0..rows.count.div_ceil(2) {
        let (first, second) = (rows.values(2 * step), rows.values(2 * step + 1));
        for vector in 0..vectors {
            let low = source.load(simd, first.start + vector * lanes..first.end).bits();
            let mut words = simd.wrapping_dyn_shr_u32s(low, simd.splat_u32s(u16::BITS));
            if 2 * step + 1 < rows.count {
                let high = source.load(simd, second.start + vector * lanes..second.end).bits();
                words = simd.or_u32s(words, high);
            }
            let packed = &mut packed[(step * vectors + vector) * lanes..][..lanes];
            Vector::from_bits(simd, words).store(packed);
        }
    }
}

/// Packs a block's rows into `packed`, as [`pack`] does, and into `by_lane` with a lane for each row.
///
/// The last vector's spare lanes get zeros.
#[inline(always)]
pub(super) fn pack_by_lane<S: Simd, W: Words>(
    simd: S,
    (source, rows): (Floats<'_>, &Rows),
    Sizes { block, padded_depth, .. }: Sizes,
    packed: &mut [f32],
    by_lane: &mut [f32],
) {
    let padded_count = rows.count.next_multiple_of(S::F32_LANES);
    pack::<S, W>(simd, source, rows, packed);
    packed[rows.count * padded_depth..padded_count * padded_depth].fill(0.0);
    transpose(simd, [padded_count, padded_depth], (packed, padded_depth), (by_lane, block));
}

/// Transposes a matrix whose sides are whole vectors. Each slice comes with the stride of its rows.
#[inline(always)]
pub(super) fn transpose<S: Simd>(
    simd: S,
    [rows, columns]: [usize; 2],
    (source, source_stride): (&[f32], usize),
    (target, target_stride): (&mut [f32], usize),
) {
    let side = if Vector::<S>::PINS_SUMS { MAX_LANES } else { SQUARE };
    for row in (0..rows).step_by(side) {
        for column in (0..columns).step_by(side) {
            let source = &source[row * source_stride + column..];
            let target = &mut target[column * target_stride + row..];
            #[cfg(target_arch = "x86_64")]
            if Vector::<S>::PINS_SUMS {
                transpose_vectors(simd, (source, source_stride), (target, target_stride));
                continue;
            }
            let mut square = [[0.0; SQUARE]; SQUARE];
            for (index, values) in square.iter_mut().enumerate() {
                values.copy_from_slice(&source[index * source_stride..][..SQUARE]);
            }
            for (index, values) in transposed(square).iter().enumerate() {
                target[index * target_stride..][..SQUARE].copy_from_slice(values);
            }
        }
    }
    let _ = simd;
}

/// Transposes a square of AVX-512's vectors, by zipping its upper half with its lower four times.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_vectors<S: Simd>(
    simd: S,
    (source, source_stride): (&[f32], usize),
    (target, target_stride): (&mut [f32], usize),
) {
    use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32};

    use bytemuck::{Zeroable, cast};

    const HALF: usize = MAX_LANES / 2;
    const ORDERS: [[u32; MAX_LANES]; 2] = [
        [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23],
        [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31],
    ];
    assert!(Vector::<S>::PINS_SUMS);
    assert!(source.len() >= (MAX_LANES - 1) * source_stride + MAX_LANES);
    assert!(target.len() >= (MAX_LANES - 1) * target_stride + MAX_LANES);
    let mut square = [__m512i::zeroed(); MAX_LANES];
    // SAFETY: the assertions prove that `simd` is AVX-512, and that both slices hold a square.
    unsafe {
        for (row, vector) in square.iter_mut().enumerate() {
            *vector = cast(Vector::read(simd, source.as_ptr().add(row * source_stride)).bits());
        }
        for _ in 0..MAX_LANES.ilog2() {
            let old = square;
            for (row, vector) in square.iter_mut().enumerate() {
                let order = cast(ORDERS[row % 2]);
                *vector = _mm512_permutex2var_epi32(old[row / 2], order, old[HALF + row / 2]);
            }
        }
        for (row, &vector) in square.iter().enumerate() {
            Vector::from_bits(simd, cast(vector))
                .write(target.as_mut_ptr().add(row * target_stride));
        }
    }
}

/// A [`SharedOutput`] of either type.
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

    /// Overwrites `rows` with `factor` times `packed`, which is `[rows, padded]`.
    ///
    /// # Safety
    ///
    /// No other thread may be using these rows' columns.
    #[inline(always)]
    pub unsafe fn unpack<S: Simd>(&self, simd: S, rows: &Rows, packed: &[f32], factor: f32) {
        let (lanes, vectors) = (S::F32_LANES, rows.columns.len().div_ceil(S::F32_LANES));
        for index in 0..rows.count {
            let row = rows.first + index * rows.step;
            let packed = packed[index * vectors * lanes..][..vectors * lanes].chunks_exact(lanes);
            match self {
                Self::F32(output) => {
                    // SAFETY: the caller has these values to itself.
                    let output = unsafe { output.row(row, &rows.columns) };
                    for (vector, sums) in packed.enumerate() {
                        (Vector::load(simd, sums) * factor).store(&mut output[vector * lanes..]);
                    }
                }
                Self::Bf16(output) => {
                    // SAFETY: the caller has these values to itself.
                    let output = unsafe { output.row(row, &rows.columns) };
                    for (vector, sums) in packed.enumerate() {
                        store_bf16(
                            Vector::load(simd, sums) * factor,
                            &mut output[vector * lanes..],
                        );
                    }
                }
            }
        }
    }
}

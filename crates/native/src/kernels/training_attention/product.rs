//! Small products of packed operands, during which the next head's rows are fetched from memory.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use super::head::Head;
use super::packing::SharedFloats;
use super::words::Words;
use crate::kernels::floats::Floats;
use crate::prefetch::{LINE_BYTES, prefetch};
use crate::vector::Vector;

/// `left × right`, where `left` is `[rows, depth]` and `right` is `[depth, columns]`, in words.
///
/// Unlike a dense layer's tile, it reads `left` in either orientation and can add to its output.
pub(super) struct Product<'a> {
    pub rows: usize,
    pub depth: usize,
    /// They fill whole vectors.
    pub columns: usize,
    /// With the strides from one row to the next, and from one step of depth to the next.
    pub left: (&'a [f32], [usize; 2]),
    /// With the stride from one step of depth to the next.
    pub right: (&'a [f32], usize),
    /// With the stride from one row to the next.
    pub output: (&'a mut [f32], usize),
    /// Whether the product is added to the output, which it otherwise overwrites.
    pub adds: bool,
}

impl Product<'_> {
    #[inline(always)]
    pub fn multiply<W: Words>(self, words: W, upcoming: &mut Upcoming) {
        words.run(Multiply { product: self, words, upcoming });
    }
}

struct Multiply<'a, W> {
    product: Product<'a>,
    words: W,
    upcoming: &'a mut Upcoming,
}

impl<W: Words> WithSimd for Multiply<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Product { rows, depth, columns, left: (left, left_strides), right, .. } = self.product;
        let (output, stride) = &self.product.output;
        assert!(rows > 0 && depth > 0 && columns % S::F32_LANES == 0);
        assert!(left.len() > (rows - 1) * left_strides[0] + (depth - 1) * left_strides[1]);
        assert!(right.0.len() >= (depth - 1) * right.1 + columns);
        assert!(output.len() >= (rows - 1) * stride + columns);
        for column in (0..columns).step_by(2 * S::F32_LANES) {
            // SAFETY: the operands were checked for the whole product, and these vectors are in it.
            unsafe {
                if columns - column > S::F32_LANES {
                    self.strip::<S, 2>(simd, column);
                } else {
                    self.strip::<S, 1>(simd, column);
                }
            }
        }
    }
}

impl<W: Words> Multiply<'_, W> {
    /// # Safety
    ///
    /// The operands must hold the whole product, which must have `VECTORS` vectors from `column` on.
    #[inline(always)]
    unsafe fn strip<S: Simd, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let mut row = 0;
        while row < self.product.rows {
            // SAFETY: each tile has no more rows than are left, and the caller vouches for the rest.
            row += unsafe {
                match self.product.rows - row {
                    8.. if Vector::<S>::PINS_SUMS => self.tile::<S, 8, VECTORS>(simd, row, column),
                    6.. => self.tile::<S, 6, VECTORS>(simd, row, column),
                    4.. => self.tile::<S, 4, VECTORS>(simd, row, column),
                    2.. => self.tile::<S, 2, VECTORS>(simd, row, column),
                    _ => self.tile::<S, 1, VECTORS>(simd, row, column),
                }
            };
        }
    }

    /// Computes the tile with this corner, and gives its number of rows.
    ///
    /// # Safety
    ///
    /// The operands must hold the whole product, and the tile must lie within it.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first_row: usize,
        column: usize,
    ) -> usize {
        let Product {
            depth, left, right: (right, right_stride), output: (_, stride), adds, ..
        } = self.product;
        let (lanes, (left, [row_stride, step_stride])) = (S::F32_LANES, left);
        self.upcoming.advance();
        let mut sums = [[Vector::splat(simd, 0.0); VECTORS]; ROWS];
        // SAFETY: the caller vouches for every row, step and vector of the tile.
        unsafe {
            let mut left = left.as_ptr().add(first_row * row_stride);
            let mut right = right.as_ptr().add(column);
            for _ in 0..depth {
                let mut w = [Vector::splat(simd, 0.0); VECTORS];
                for vector in 0..VECTORS {
                    w[vector] = Vector::read(simd, right.add(vector * lanes));
                }
                for row in 0..ROWS {
                    let x = Vector::splat(simd, *left.add(row * row_stride));
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            self.words.add_products(sums[row][vector], x, w[vector]);
                    }
                }
                (left, right) = (left.wrapping_add(step_stride), right.wrapping_add(right_stride));
            }
            let output = self.product.output.0.as_mut_ptr().add(first_row * stride + column);
            if adds {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let earlier = Vector::read(simd, output.add(row * stride + vector * lanes));
                        sums[row][vector] = sums[row][vector] + earlier;
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].write(output.add(row * stride + vector * lanes));
                }
            }
        }
        ROWS
    }
}

/// Where a tensor's values start, and the bytes in each.
#[derive(Clone, Copy)]
pub(super) struct Address(*const u8, usize);

impl From<Floats<'_>> for Address {
    fn from(values: Floats<'_>) -> Self {
        match values {
            Floats::F32(values) => Self(values.as_ptr().cast(), size_of::<f32>()),
            Floats::Bf16(values) => Self(values.as_ptr().cast(), size_of::<u16>()),
        }
    }
}

impl From<&SharedFloats<'_>> for Address {
    fn from(values: &SharedFloats<'_>) -> Self {
        match values {
            SharedFloats::F32(values) => Self(values.address(0).cast(), size_of::<f32>()),
            SharedFloats::Bf16(values) => Self(values.address(0).cast(), size_of::<u16>()),
        }
    }
}

/// The rows that the next head will read and write. They are too far apart for the hardware to foresee.
#[derive(Default)]
pub(super) struct Upcoming {
    /// For each tensor, from the last to the first: its next row, and how many rows remain.
    tensors: [(*const u8, usize); 4],
    tensors_left: usize,
    stride: usize,
    row_bytes: usize,
}

impl Upcoming {
    /// The rows that are fetched during one tile.
    const ROWS: usize = 3;

    /// `tensors` are of one type, and each comes with the number of rows that a token has in it.
    pub fn new<const N: usize>(head: Option<Head<'_>>, tensors: [(Address, usize); N]) -> Self {
        let mut upcoming = Self::default();
        let Some(head) = head else { return upcoming };
        let rows = head.rows(&(0..head.tokens.len()));
        for (slot, (Address(start, bytes), per_token)) in
            upcoming.tensors.iter_mut().zip(tensors.into_iter().rev())
        {
            let first = per_token * rows.first * rows.width + rows.columns.start;
            *slot = (start.wrapping_add(first * bytes), per_token * rows.count);
            (upcoming.stride, upcoming.row_bytes) =
                (rows.width * bytes, rows.columns.len() * bytes);
        }
        Self { tensors_left: N, ..upcoming }
    }

    #[inline(always)]
    fn advance(&mut self) {
        let Some((next, rows)) = self.tensors.get_mut(self.tensors_left.wrapping_sub(1)) else {
            return;
        };
        for _ in 0..Self::ROWS {
            let mut offset = 0;
            while offset < self.row_bytes {
                prefetch(next.wrapping_add(offset).cast());
                offset += LINE_BYTES;
            }
            *next = next.wrapping_add(self.stride);
        }
        *rows = rows.saturating_sub(Self::ROWS);
        self.tensors_left -= usize::from(*rows == 0);
    }
}

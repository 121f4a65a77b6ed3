//! The small products of a block of attention, whose operands are in the near caches.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use crate::kernels::Method;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// `output = left × right`, where `left` is `[rows, depth]` and `right` is `[depth, columns]`.
///
/// The left operand is not packed, and may be transposed. Each output is one chain of multiply-adds
/// in order of depth.
pub(super) struct Product<'a> {
    pub rows: usize,
    pub depth: usize,
    /// A whole number of vectors.
    pub columns: usize,
    pub left: &'a [f32],
    /// The distances in `left` between two rows, and between two steps of depth.
    pub left_strides: (usize, usize),
    pub right: &'a [f32],
    pub right_stride: usize,
    /// Its rows are `columns` long.
    pub output: &'a mut [f32],
    /// If there are any, the product is added to the output times its column's factor.
    pub factors: Option<&'a [f32]>,
}

impl Product<'_> {
    /// Writes the output.
    pub fn multiply(mut self, set: InstructionSet) {
        let Self { rows, depth, columns, left_strides: (row_stride, step_stride), .. } = self;
        assert!(rows > 0 && depth > 0 && columns.is_multiple_of(set.lanes()));
        assert!(self.left.len() > (rows - 1) * row_stride + (depth - 1) * step_stride);
        assert!(self.right.len() >= (depth - 1) * self.right_stride + columns);
        assert!(self.output.len() >= rows * columns);
        assert!(self.factors.is_none_or(|factors| factors.len() >= columns));

        let (width, mut first) = (Method::in_f32(set).tile_width(), 0);
        while first < columns {
            let product = &mut self;
            match width.min(columns - first) >> set.lanes().ilog2() {
                1 => set.run(Panel::<1> { product, first }),
                2 => set.run(Panel::<2> { product, first }),
                3 => set.run(Panel::<3> { product, first }),
                _ => set.run(Panel::<4> { product, first }),
            }
            first += width;
        }
    }
}

/// `VECTORS` vectors of columns from `first` on. Only [`Product::multiply`] makes one, after its checks.
struct Panel<'a, 'b, const VECTORS: usize> {
    product: &'a mut Product<'b>,
    first: usize,
}

impl<const VECTORS: usize> WithSimd for Panel<'_, '_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut row = 0;
        while row < self.product.rows {
            // SAFETY: no tile has more rows than are left.
            row += unsafe {
                match self.product.rows - row {
                    1 => self.tile::<S, 1>(simd, row),
                    2 | 3 => self.tile::<S, 2>(simd, row),
                    // Two rows have too few sums to hide a multiply-add's latency, so 8 are 4 and 4.
                    4 | 5 | 8 => self.tile::<S, 4>(simd, row),
                    _ => self.tile::<S, 6>(simd, row),
                }
            };
        }
    }
}

impl<const VECTORS: usize> Panel<'_, '_, VECTORS> {
    /// Computes `ROWS` rows in registers, and returns that number.
    ///
    /// # Safety
    ///
    /// The product must have as many rows from `first_row` on.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize>(&mut self, simd: S, first_row: usize) -> usize {
        let Product { depth, columns, left, left_strides, right, right_stride, factors, .. } =
            *self.product;
        let (lanes, zero) = (S::F32_LANES, Vector::splat(simd, 0.0));
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: `multiply` checked each operand up to its last row, step and column.
        unsafe {
            let mut left = left.as_ptr().add(first_row * left_strides.0);
            let mut right = right.as_ptr().add(self.first);
            for _ in 0..depth {
                let mut step = [zero; VECTORS];
                for vector in 0..VECTORS {
                    step[vector] = Vector::read(simd, right.add(vector * lanes));
                }
                for row in 0..ROWS {
                    let x = Vector::splat(simd, *left.add(row * left_strides.0));
                    for vector in 0..VECTORS {
                        sums[row][vector] = sums[row][vector].accumulate(x, step[vector]);
                    }
                }
                left = left.wrapping_add(left_strides.1);
                right = right.wrapping_add(right_stride);
            }

            let corner = self.product.output.as_mut_ptr().add(first_row * columns + self.first);
            if let Some(factors) = factors {
                for vector in 0..VECTORS {
                    let at = vector * lanes;
                    let factor = Vector::read(simd, factors.as_ptr().add(self.first + at));
                    for row in 0..ROWS {
                        let output = corner.add(row * columns + at);
                        Vector::read(simd, output).mul_add(factor, sums[row][vector]).write(output);
                    }
                }
            } else {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector].write(corner.add(row * columns + vector * lanes));
                    }
                }
            }
        }
        ROWS
    }
}

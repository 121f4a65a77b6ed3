//! The small products of a block of attention, whose operands are in the near caches.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use crate::kernels::Method;
use crate::kernels::multiply_add::MultiplyAdd;
use crate::vector::Vector;

/// `left × right`, where `left` is `[rows, depth]` words and `right` is `[depth, columns]`.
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
}

/// What turns a product's sums into its output.
pub(super) trait Finish: Copy {
    /// Whether it has values for all of so many rows and columns.
    fn covers(self, rows: usize, columns: usize) -> bool;

    /// The new output for a vector of sums, given where the old one lies.
    ///
    /// # Safety
    ///
    /// The row and the vector's columns must be covered, and `old` readable.
    unsafe fn apply<S: Simd>(
        self,
        simd: S,
        sums: Vector<S>,
        place: (usize, usize),
        old: *const f32,
    ) -> Vector<S>;
}

/// If there are factors, the sums are added to the output times its column's. Otherwise they replace it.
impl Finish for Option<&[f32]> {
    fn covers(self, _: usize, columns: usize) -> bool {
        self.is_none_or(|factors| factors.len() >= columns)
    }

    #[inline(always)]
    unsafe fn apply<S: Simd>(
        self,
        simd: S,
        sums: Vector<S>,
        (_, column): (usize, usize),
        old: *const f32,
    ) -> Vector<S> {
        let Some(factors) = self else { return sums };
        // SAFETY: the caller vouches for both places.
        unsafe {
            Vector::read(simd, old).mul_add(Vector::read(simd, factors.as_ptr().add(column)), sums)
        }
    }
}

/// The sums replace the output.
pub(super) const REPLACE: Option<&[f32]> = None;

impl Product<'_> {
    /// Writes the output.
    pub fn multiply<M: MultiplyAdd, F: Finish>(mut self, operation: M, finish: F) {
        let Self { rows, depth, columns, left_strides: (row_stride, step_stride), .. } = self;
        let set = operation.set();
        assert!(rows > 0 && depth > 0 && columns & (set.lanes() - 1) == 0);
        assert!(self.left.len() > (rows - 1) * row_stride + (depth - 1) * step_stride);
        assert!(self.right.len() >= (depth - 1) * self.right_stride + columns);
        assert!(self.output.len() >= rows * columns && finish.covers(rows, columns));

        let (width, mut first) = (Method::in_f32(set).tile_width(), 0);
        while first < columns {
            let product = &mut self;
            match width.min(columns - first) >> set.lanes().ilog2() {
                1 => operation.run(Panel::<_, _, 1> { product, first, operation, finish }),
                2 => operation.run(Panel::<_, _, 2> { product, first, operation, finish }),
                3 => operation.run(Panel::<_, _, 3> { product, first, operation, finish }),
                _ => operation.run(Panel::<_, _, 4> { product, first, operation, finish }),
            }
            first += width;
        }
    }
}

/// `VECTORS` vectors of columns from `first` on. Only [`Product::multiply`] makes one, after its checks.
struct Panel<'a, 'b, M, F, const VECTORS: usize> {
    product: &'a mut Product<'b>,
    first: usize,
    operation: M,
    finish: F,
}

impl<M: MultiplyAdd, F: Finish, const VECTORS: usize> WithSimd for Panel<'_, '_, M, F, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        assert!(VECTORS <= Vector::<S>::TILE_VECTORS);
        let mut row = 0;
        while row < self.product.rows {
            // SAFETY: no tile has more rows than are left.
            row += unsafe {
                match self.product.rows - row {
                    1 => self.tile::<S, 1>(simd, row),
                    2 | 3 => self.tile::<S, 2>(simd, row),
                    // It takes 8 sums to hide a multiply-add's latency.
                    8.. if VECTORS == 1 => self.tile::<S, 8>(simd, row),
                    4 | 5 | 8 => self.tile::<S, 4>(simd, row),
                    _ => self.tile::<S, 6>(simd, row),
                }
            };
        }
    }
}

impl<M: MultiplyAdd, F: Finish, const VECTORS: usize> Panel<'_, '_, M, F, VECTORS> {
    /// Computes `ROWS` rows in registers, and returns that number.
    ///
    /// # Safety
    ///
    /// The product must have as many rows from `first_row` on.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize>(&mut self, simd: S, first_row: usize) -> usize {
        let Product { depth, columns, left, left_strides, right, right_stride, .. } = *self.product;
        let Self { first, operation, finish, .. } = *self;
        let (lanes, zero) = (S::F32_LANES, Vector::splat(simd, 0.0));
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: `multiply` checked each operand up to its last row, step and column.
        unsafe {
            let mut left = left.as_ptr().add(first_row * left_strides.0);
            let mut right = right.as_ptr().add(first);
            for _ in 0..depth {
                let mut step = [zero; VECTORS];
                for vector in 0..VECTORS {
                    step[vector] = Vector::read(simd, right.add(vector * lanes));
                }
                for row in 0..ROWS {
                    let x = Vector::splat(simd, *left.add(row * left_strides.0));
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            operation.accumulate(sums[row][vector], x, step[vector]);
                    }
                }
                left = left.wrapping_add(left_strides.1);
                right = right.wrapping_add(right_stride);
            }

            // All is read before anything is written, so that the compiler loads each factor once.
            let corner = self.product.output.as_mut_ptr().add(first_row * columns + first);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let place = (first_row + row, first + vector * lanes);
                    let old = corner.add(row * columns + vector * lanes);
                    sums[row][vector] = finish.apply(simd, sums[row][vector], place, old);
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].write(corner.add(row * columns + vector * lanes));
                }
            }
        }
        ROWS
    }
}

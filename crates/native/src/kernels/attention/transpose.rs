//! Turning rows of tokens into lanes, and back.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use crate::vector::{MAX_LANES, Vector};

/// Writes each of `source`'s columns, times `factor`, as a row of `output`.
///
/// Those rows are filled up with zeros, to whole vectors or as far as their width allows.
pub(super) struct Transpose<'a> {
    pub source: &'a [f32],
    /// The distance between two rows of `source`.
    pub stride: usize,
    pub rows: usize,
    pub columns: usize,
    pub factor: f32,
    pub output: &'a mut [f32],
    pub output_width: usize,
}

impl WithSimd for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { source, stride, rows, columns, factor, output, output_width } = self;
        let lanes = S::F32_LANES;
        assert!(rows > 0 && source.len() >= (rows - 1) * stride + columns);
        assert!(rows <= output_width && output.len() >= columns * output_width);
        for first_row in (0..rows).step_by(lanes) {
            for first in (0..columns).step_by(lanes) {
                let count = lanes.min(columns - first);
                let room = lanes.min(output_width - first_row);
                let from = source[first_row * stride + first..].as_ptr();
                let to = output[first * output_width + first_row..].as_mut_ptr();
                let square = Square { from, stride, rows: rows - first_row, to, output_width };
                // SAFETY: the assertions cover the last row and column of both matrices.
                unsafe {
                    // Sizes that the compiler knows keep the square in registers.
                    if count == lanes && room == lanes {
                        square.transpose(simd, factor, lanes, lanes);
                    } else {
                        square.transpose(simd, factor, count, room);
                    }
                }
            }
        }
    }
}

struct Square {
    from: *const f32,
    stride: usize,
    /// The rows that the source has from here on.
    rows: usize,
    to: *mut f32,
    output_width: usize,
}

impl Square {
    /// # Safety
    ///
    /// The source's rows must have `count` values, and as many of the output's rows `room` values.
    #[inline(always)]
    unsafe fn transpose<S: Simd>(self, simd: S, factor: f32, count: usize, room: usize) {
        let mut square = [Vector::splat(simd, 0.0); MAX_LANES];
        for row in 0..S::F32_LANES {
            if row < self.rows {
                // SAFETY: the caller vouches for the values.
                let values =
                    unsafe { std::slice::from_raw_parts(self.from.add(row * self.stride), count) };
                square[row] = Vector::load(simd, values) * factor;
            }
        }
        Vector::transpose(&mut square);
        for column in 0..count {
            // SAFETY: the caller vouches for the room.
            square[column].store(unsafe {
                std::slice::from_raw_parts_mut(self.to.add(column * self.output_width), room)
            });
        }
    }
}

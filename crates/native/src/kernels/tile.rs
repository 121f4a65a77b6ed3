//! The innermost product: a few rows times one panel, summed in registers.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::buffer::LINE;
use crate::simd::{InstructionSet, MAX_LANES};

/// The most rows in a tile. Three quarters of the registers then hold sums, and the rest operands.
pub(super) const MAX_ROWS: usize = 6;

/// The most values in a tile on any instruction set.
pub(super) const MAX_VALUES: usize = MAX_ROWS * 4 * MAX_LANES;

/// The most columns in a tile: 4 vectors with 32 registers, and 2 with 16.
pub(super) fn max_width(set: InstructionSet) -> usize {
    set.registers() / 8 * set.lanes()
}

/// `output = left × panel`, where `left` is `[rows, depth]` and `panel` is `[depth, width]`.
///
/// Each output is one chain of multiply-adds in order of depth, whatever the tile's shape.
pub(super) struct Tile<'a> {
    pub rows: usize,
    pub width: usize,
    pub left: &'a [f32],
    pub left_stride: usize,
    pub panel: &'a [f32],
    pub output: &'a mut [f32],
    pub output_stride: usize,
    /// Values to bring into the cache meanwhile, at most one line for each step of depth.
    pub upcoming: &'a [f32],
}

impl Tile<'_> {
    pub fn multiply(self, set: InstructionSet) {
        match self.rows {
            1 => self.multiply_rows::<1>(set),
            2 => self.multiply_rows::<2>(set),
            3 => self.multiply_rows::<3>(set),
            4 => self.multiply_rows::<4>(set),
            5 => self.multiply_rows::<5>(set),
            6 => self.multiply_rows::<6>(set),
            rows => unreachable!("a tile of {rows} rows"),
        }
    }

    fn multiply_rows<const ROWS: usize>(self, set: InstructionSet) {
        match self.width / set.lanes() {
            1 => set.run(Shaped::<ROWS, 1>(self)),
            2 => set.run(Shaped::<ROWS, 2>(self)),
            3 => set.run(Shaped::<ROWS, 3>(self)),
            4 => set.run(Shaped::<ROWS, 4>(self)),
            vectors => unreachable!("a tile of {vectors} vectors"),
        }
    }
}

/// A tile whose shape the compiler knows, so that it keeps every sum in a register.
struct Shaped<'a, const ROWS: usize, const VECTORS: usize>(Tile<'a>);

impl<const ROWS: usize, const VECTORS: usize> SimdOp for Shaped<'_, ROWS, VECTORS> {
    type Output = ();

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]
    fn eval<I: Isa>(self, isa: I) {
        let Tile { left, left_stride, panel, output, output_stride, upcoming, .. } = self.0;
        let ops = isa.f32();
        let (lanes, width) = (ops.len(), VECTORS * ops.len());
        let depth = panel.len() / width;
        assert!(left.len() >= (ROWS - 1) * left_stride + depth);
        assert!(output.len() >= (ROWS - 1) * output_stride + width);
        let prefetch_stride = upcoming.len().div_ceil(depth).min(LINE);
        let upcoming = if upcoming.is_empty() { panel } else { upcoming }.as_ptr();

        let mut sums = [[ops.zero(); VECTORS]; ROWS];
        for step in 0..depth {
            ops.prefetch(upcoming.wrapping_add(step * prefetch_stride));
            let mut right = [ops.zero(); VECTORS];
            for vector in 0..VECTORS {
                let offset = step * width + vector * lanes;
                // SAFETY: `panel` has `depth` rows of `VECTORS` vectors.
                right[vector] = unsafe { ops.load_ptr(panel.as_ptr().add(offset)) };
            }
            for row in 0..ROWS {
                // SAFETY: the first assertion covers the last step of the last row.
                let value = ops.splat(unsafe { *left.get_unchecked(row * left_stride + step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = ops.mul_add(value, right[vector], sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let offset = row * output_stride + vector * lanes;
                // SAFETY: the second assertion covers the last vector of the last row.
                unsafe { ops.store_ptr(sums[row][vector], output.as_mut_ptr().add(offset)) };
            }
        }
    }
}

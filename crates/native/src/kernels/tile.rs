//! The innermost product: a few rows times one panel, summed in registers.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use super::Method;
use super::pairing::GROUP;
use crate::buffer::LINE;
use crate::simd::{Prefetcher, prefetch_near};
use crate::vector::{MAX_LANES, Vector};

/// The most rows in any tile.
pub(super) const MAX_ROWS: usize = 8;

/// The most values in any tile.
pub(super) const MAX_VALUES: usize = MAX_ROWS * 4 * MAX_LANES;

/// The most steps of depth in a tile of a dense layer.
pub(super) const MAX_DEPTH: usize = 768;

/// The distance between the left-hand rows of a paired tile. As an odd number of cache lines, it
/// puts them in different cache sets.
pub(super) const PAIRED_STRIDE: usize = MAX_DEPTH + LINE;

/// The steps of depth between two fetches of upcoming values.
const ROUND: usize = 8;

/// How many values ahead the panel is fetched from the L2 cache, faster than the hardware would.
const LOOKAHEAD: usize = 8 * LINE;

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
    /// Values to bring into the L2 cache meanwhile.
    pub upcoming: &'a [f32],
}

impl Tile<'_> {
    /// Writes the output. If terms are paired, it still needs both operands' corrections.
    pub fn multiply(self, method: Method) {
        macro_rules! by_shape {
            ($paired:literal, [$($rows:literal)*], $vectors:tt) => {
                match self.rows {
                    $($rows => by_shape!($paired, $rows, $vectors),)*
                    rows => unreachable!("a tile of {rows} rows"),
                }
            };
            ($paired:literal, $rows:literal, [$($vectors:literal)*]) => {
                match self.width >> method.set.lanes().ilog2() {
                    $($vectors => method.set.run(Shaped::<$paired, $rows, $vectors>(self)),)*
                    vectors => unreachable!("a tile of {vectors} vectors"),
                }
            };
        }
        if method.paired {
            by_shape!(true, [1 2 3 4 5 6 7 8], [1 2])
        } else {
            by_shape!(false, [1 2 3 4 5 6], [1 2 3 4])
        }
    }
}

/// A tile whose shape the compiler knows, so that it keeps every sum in a register.
struct Shaped<'a, const PAIRED: bool, const ROWS: usize, const VECTORS: usize>(Tile<'a>);

impl<const PAIRED: bool, const ROWS: usize, const VECTORS: usize> WithSimd
    for Shaped<'_, PAIRED, ROWS, VECTORS>
{
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Tile { left, left_stride, panel, output, output_stride, upcoming, .. } = self.0;
        let (lanes, width) = (S::F32_LANES, VECTORS * S::F32_LANES);
        let depth = panel.len() / width;
        // A stride that the compiler knows spares it a pointer for each row.
        assert!(!PAIRED || left_stride == PAIRED_STRIDE);
        let left_stride = if PAIRED { PAIRED_STRIDE } else { left_stride };
        assert!(left.len() >= (ROWS - 1) * left_stride + depth);
        assert!(output.len() >= (ROWS - 1) * output_stride + width);
        let rounds = if PAIRED { depth / GROUP } else { depth.div_ceil(ROUND) };
        let mut upcoming = Prefetcher::new(bytemuck::cast_slice(upcoming), rounds);

        let mut sums = Sums::<S, ROWS, VECTORS> {
            simd,
            left,
            left_stride,
            panel,
            vectors: [[Vector::splat(simd, 0.0); VECTORS]; ROWS],
        };
        for round in 0..rounds {
            upcoming.advance();
            if PAIRED {
                // SAFETY: the group is within `depth`, for which both operands were checked.
                unsafe { sums.add_group(round * GROUP) };
                continue;
            }
            // If this loop is unrolled, the compiler does all its loads first, and spills them.
            for step in round * ROUND..depth.min((round + 1) * ROUND) {
                // The hardware brings the lines between these.
                for pair in 0..width.div_ceil(2 * LINE) {
                    let ahead = step * width + LOOKAHEAD + pair * 2 * LINE;
                    prefetch_near(panel.as_ptr().wrapping_add(ahead));
                }
                // SAFETY: the step is within `depth`, for which both operands were checked.
                unsafe { sums.add_term(step) };
            }
        }
        for step in if PAIRED { rounds * GROUP..depth } else { 0..0 } {
            // SAFETY: the step is within `depth`, for which both operands were checked.
            unsafe { sums.add_term(step) };
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let offset = row * output_stride + vector * lanes;
                // SAFETY: the second assertion covers the last vector of the last row.
                unsafe { sums.vectors[row][vector].write(output.as_mut_ptr().add(offset)) };
            }
        }
    }
}

/// A tile's running sums and its operands.
///
/// # Safety
///
/// Its methods read without checks: `panel`, and each of the `ROWS` rows of `left`, must reach as
/// far as the steps that they are given.
struct Sums<'a, S: Simd, const ROWS: usize, const VECTORS: usize> {
    simd: S,
    left: &'a [f32],
    left_stride: usize,
    panel: &'a [f32],
    vectors: [[Vector<S>; VECTORS]; ROWS],
}

impl<S: Simd, const ROWS: usize, const VECTORS: usize> Sums<'_, S, ROWS, VECTORS> {
    #[inline(always)]
    unsafe fn add_term(&mut self, step: usize) {
        // SAFETY: the caller vouches for `step`.
        let w = unsafe { self.panel_row(step) };
        for row in 0..ROWS {
            // SAFETY: the caller vouches for `step`.
            let x = unsafe { self.left_value(row, step) };
            for vector in 0..VECTORS {
                self.vectors[row][vector] = x.mul_add(w[vector], self.vectors[row][vector]);
            }
        }
    }

    /// Adds the three terms from `step` on, and the excess of pairing the first two.
    #[inline(always)]
    unsafe fn add_group(&mut self, step: usize) {
        // SAFETY: the caller vouches for all three steps.
        let [w0, w1, w2] =
            unsafe { [self.panel_row(step), self.panel_row(step + 1), self.panel_row(step + 2)] };
        for row in 0..ROWS {
            // SAFETY: the caller vouches for all three steps.
            let [x0, x1, x2] = unsafe {
                [
                    self.left_value(row, step),
                    self.left_value(row, step + 1),
                    self.left_value(row, step + 2),
                ]
            };
            for vector in 0..VECTORS {
                // In the other order the compiler copies every sum between registers each time.
                let sum = x2.mul_add(w2[vector], self.vectors[row][vector]);
                self.vectors[row][vector] = (x0 + w1[vector]).mul_add(x1 + w0[vector], sum);
            }
        }
    }

    #[inline(always)]
    unsafe fn left_value(&self, row: usize, step: usize) -> Vector<S> {
        // SAFETY: the caller vouches for `step` in each row.
        Vector::splat(self.simd, unsafe { *self.left.get_unchecked(row * self.left_stride + step) })
    }

    #[inline(always)]
    unsafe fn panel_row(&self, step: usize) -> [Vector<S>; VECTORS] {
        let mut vectors = [Vector::splat(self.simd, 0.0); VECTORS];
        for vector in 0..VECTORS {
            let offset = (step * VECTORS + vector) * S::F32_LANES;
            // SAFETY: the caller vouches for `step`, and a row of the panel is `VECTORS` vectors.
            vectors[vector] = unsafe { Vector::read(self.simd, self.panel.as_ptr().add(offset)) };
        }
        vectors
    }
}

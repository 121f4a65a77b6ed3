//! The innermost product: a few rows times one panel, summed in registers.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Simd, WithSimd};

use super::bf16::Bf16Set;
use super::multiply_add::{MultiplyAdd, Widening};
use super::{Method, Products};
use crate::buffer::LINE;
use crate::prefetch::{Prefetcher, Upcoming, prefetch_near};
use crate::vector::Vector;

/// The most rows in any tile.
pub(super) const MAX_ROWS: usize = 6;

/// The most words of depth in a tile of a dense layer.
pub(super) const MAX_DEPTH: usize = 768;

/// The steps of depth between two tests of the loop's end. A core that runs two threads has few
/// instruction slots to spare beside the multiply-adds.
const ROUND: usize = 4;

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
    pub upcoming: &'a Upcoming<'a>,
}

impl Tile<'_> {
    /// Writes the output. If `method` is in bf16, each word of the operands is two steps of depth.
    #[inline(always)]
    pub fn multiply(&mut self, method: Method) {
        match method.products {
            Products::Bf16(Bf16Set { pairs: Some(pairs), .. }) => self.multiply_with(pairs),
            Products::Bf16(_) => self.multiply_with(Widening(method.set)),
            Products::F32 | Products::Int8(_) => self.multiply_with(method.set),
        }
    }

    pub fn multiply_with<M: MultiplyAdd>(&mut self, operation: M) {
        let lanes = operation.set().lanes();
        macro_rules! by_shape {
            ([$($rows:literal)*], $vectors:tt) => {
                match self.rows {
                    $($rows => by_shape!($rows, $vectors),)*
                    rows => unreachable!("a tile of {rows} rows"),
                }
            };
            ($rows:literal, [$($vectors:literal)*]) => {
                match self.width >> lanes.ilog2() {
                    $($vectors => operation.run(Shaped::<M, $rows, $vectors>(self, operation)),)*
                    vectors => unreachable!("a tile of {vectors} vectors"),
                }
            };
        }
        by_shape!([1 2 3 4 5 6], [1 2 3 4])
    }
}

/// A tile whose shape the compiler knows, so that it keeps every sum in a register.
struct Shaped<'a, 'b, M, const ROWS: usize, const VECTORS: usize>(&'a mut Tile<'b>, M);

impl<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize> WithSimd
    for Shaped<'_, '_, M, ROWS, VECTORS>
{
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Tile { left, left_stride, panel, ref mut output, output_stride, upcoming, .. } =
            *self.0;
        let (lanes, width) = (S::F32_LANES, VECTORS * S::F32_LANES);
        assert!(VECTORS <= Vector::<S>::TILE_VECTORS);
        let depth = panel.len() / width;
        assert!(left.len() >= (ROWS - 1) * left_stride + depth);
        assert!(output.len() >= (ROWS - 1) * output_stride + width);

        let mut sums = Sums::<S, M, ROWS, VECTORS> {
            simd,
            operation: self.1,
            left: left.as_ptr(),
            left_stride,
            panel: panel.as_ptr(),
            vectors: [[Vector::splat(simd, 0.0); VECTORS]; ROWS],
        };
        // Only AVX-512's sums are pinned to registers. The others' would spill from an unrolled loop.
        let is_unrolled = Vector::<S>::PINS_SUMS;
        let round = if is_unrolled { ROUND } else { 2 * ROUND };
        let rounds = depth.div_ceil(round);
        let mut upcoming = Prefetcher::new(upcoming, rounds, ROWS);
        let mut left_to_do = depth;
        // SAFETY: `depth` steps are taken in all, and both operands were checked for as many.
        unsafe {
            while is_unrolled && left_to_do >= ROUND {
                upcoming.advance();
                sums.step();
                sums.step();
                sums.step();
                sums.step();
                left_to_do -= ROUND;
            }
            while left_to_do > 0 {
                upcoming.advance();
                let steps = left_to_do.min(round);
                for _ in 0..steps {
                    sums.step();
                }
                left_to_do -= steps;
            }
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

/// A tile's running sums, and where its operands' next step of depth lies.
struct Sums<S: Simd, M, const ROWS: usize, const VECTORS: usize> {
    simd: S,
    operation: M,
    left: *const f32,
    left_stride: usize,
    panel: *const f32,
    vectors: [[Vector<S>; VECTORS]; ROWS],
}

impl<S: Simd, M: MultiplyAdd, const ROWS: usize, const VECTORS: usize> Sums<S, M, ROWS, VECTORS> {
    /// # Safety
    ///
    /// The panel, and each of the `ROWS` left-hand rows, must have another step.
    #[inline(always)]
    unsafe fn step(&mut self) {
        let (simd, width) = (self.simd, VECTORS * S::F32_LANES);
        // The hardware brings the lines between these.
        for pair in 0..width.div_ceil(2 * LINE) {
            prefetch_near(self.panel.wrapping_add(LOOKAHEAD + pair * 2 * LINE));
        }
        let mut w = [Vector::splat(simd, 0.0); VECTORS];
        // SAFETY: the caller vouches for the step, which in the panel is `VECTORS` vectors.
        unsafe {
            for vector in 0..VECTORS {
                w[vector] = Vector::read(simd, self.panel.add(vector * S::F32_LANES));
            }
            for row in 0..ROWS {
                let x = Vector::splat(simd, *self.left.add(row * self.left_stride));
                for vector in 0..VECTORS {
                    let sums = &mut self.vectors[row][vector];
                    *sums = self.operation.accumulate(*sums, x, w[vector]);
                }
            }
            (self.left, self.panel) = (self.left.add(1), self.panel.add(width));
        }
    }
}

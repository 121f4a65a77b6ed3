//! The innermost product of bytes: a few rows times one panel, summed in 32-bit registers.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use pulp::{Scalar128b, Simd};

use super::rows::{ByteRows, QUAD, SCALE_WORDS};
use crate::buffer::LINE;
use crate::prefetch::{LINE_BYTES, Prefetcher, Upcoming, prefetch_near};
use crate::vector::Vector;

/// The steps between two turns of the [`Prefetcher`], which take a cache line of each row.
const ROUND: usize = LINE;

/// How many bytes ahead the panel is fetched from the L2 cache, faster than the hardware would.
const LOOKAHEAD: usize = 512;

/// `output = left × panel + bias + residual` in f32. Rows beyond `rows` may be computed too, up to a whole tile.
pub(super) struct Tile<'a> {
    pub rows: usize,
    pub format: &'a ByteRows,
    pub left: &'a [f32],
    pub left_stride: usize,
    pub panel: &'a [f32],
    /// The corner of a whole tile, which nothing else may use meanwhile.
    pub output: *mut f32,
    /// It has the output's stride.
    pub residual: Option<&'a [f32]>,
    pub output_stride: usize,
    pub upcoming: &'a Upcoming<'a>,
}

/// A tile's worth of vectors. While a group is summed, their lanes are integers.
pub(super) type Sums<S, const ROWS: usize, const VECTORS: usize> = [[Vector<S>; VECTORS]; ROWS];

/// Where the operands of a tile's next step lie.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub left: *const f32,
    pub left_stride: usize,
    pub panel: *const f32,
}

impl Cursor {
    /// A word of a row in every lane.
    ///
    /// # Safety
    ///
    /// The row must have that word.
    #[inline(always)]
    pub unsafe fn splat<S: Simd>(self, simd: S, row: usize, word: usize) -> Vector<S> {
        // SAFETY: the caller vouches for the word.
        Vector::splat(simd, unsafe { *self.left.add(row * self.left_stride + word) })
    }

    /// The vectors of a line of the panel.
    ///
    /// # Safety
    ///
    /// The panel must have that line.
    #[inline(always)]
    pub unsafe fn line<S: Simd, const VECTORS: usize>(
        self,
        simd: S,
        line: usize,
    ) -> [Vector<S>; VECTORS] {
        let mut vectors = [Vector::splat(simd, 0.0); VECTORS];
        for vector in 0..VECTORS {
            let at = (line * VECTORS + vector) * S::F32_LANES;
            // SAFETY: the caller vouches for the line.
            vectors[vector] = unsafe { Vector::read(simd, self.panel.add(at)) };
        }
        vectors
    }

    #[inline(always)]
    fn advance(&mut self, left_words: usize, panel_words: usize) {
        self.left = self.left.wrapping_add(left_words);
        self.panel = self.panel.wrapping_add(panel_words);
    }
}

/// Instructions that take a tile through `WORDS` words of each row and column.
pub(super) trait Step<S: Simd, const WORDS: usize> {
    /// # Safety
    ///
    /// The processor must have the instructions, and the operands another step.
    unsafe fn step<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        at: Cursor,
        sums: &mut Sums<S, ROWS, VECTORS>,
    );

    /// Moves each sum to its own row and column, if the steps keep them elsewhere.
    #[inline(always)]
    fn arrange<const ROWS: usize, const VECTORS: usize>(_: &mut Sums<S, ROWS, VECTORS>) {}
}

/// Instructions that add to each lane of the sums the products of the bytes in that lane.
pub(super) trait Dot<S: Simd, const WORDS: usize> {
    /// # Safety
    ///
    /// The processor must have the instructions.
    unsafe fn add_products(
        sums: Vector<S>,
        left: [Vector<S>; WORDS],
        right: [Vector<S>; WORDS],
    ) -> Vector<S>;
}

/// The step of a [`Dot`], in which each lane is a column.
pub(super) struct ByLane<D>(D);

impl<S: Simd, D: Dot<S, WORDS>, const WORDS: usize> Step<S, WORDS> for ByLane<D> {
    #[inline(always)]
    unsafe fn step<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        at: Cursor,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        let zeros = [Vector::splat(simd, 0.0); WORDS];
        let mut right = [zeros; VECTORS];
        // SAFETY: the caller vouches for the words and the instructions.
        unsafe {
            for word in 0..WORDS {
                let line = at.line::<S, VECTORS>(simd, word);
                for vector in 0..VECTORS {
                    right[vector][word] = line[vector];
                }
            }
            for row in 0..ROWS {
                let mut left = zeros;
                for word in 0..WORDS {
                    left[word] = at.splat(simd, row, word);
                }
                for vector in 0..VECTORS {
                    sums[row][vector] = D::add_products(sums[row][vector], left, right[vector]);
                }
            }
        }
    }
}

/// # Safety
///
/// The processor must have the instructions of `I`, and the tile's output must be as it says.
#[inline(always)]
pub(super) unsafe fn multiply<S, I, const WORDS: usize, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    Tile { rows, format, left, left_stride, panel, output, residual, output_stride, upcoming }: Tile<'_>,
) where
    S: Simd,
    I: Step<S, WORDS>,
{
    let (width, zero) = (VECTORS * S::F32_LANES, Vector::splat(simd, 0.0));
    assert!(rows <= ROWS && left.len() >= (ROWS - 1) * left_stride + format.words());
    assert!(panel.len() >= format.panel_lines() * width);
    assert!(residual.is_none_or(|values| values.len() >= (ROWS - 1) * output_stride + width));
    let place = |row, vector| output.wrapping_add(row * output_stride + vector * S::F32_LANES);

    let mut steps_left = format.depth() / (WORDS * QUAD);
    let mut upcoming = Prefetcher::new(upcoming, steps_left.div_ceil(ROUND), ROWS);
    let mut at = Cursor { left: left.as_ptr(), left_stride, panel: panel.as_ptr() };
    let mut sums = [[zero; VECTORS]; ROWS];
    // SAFETY: the cursor passes once over the format's words and lines, for which the operands were
    // checked, as the residual was for the tile. The caller vouches for the output and the instructions.
    unsafe {
        for group in 0..format.groups {
            let mut steps = steps_left.min(format.group / (WORDS * QUAD));
            steps_left -= steps;
            sums = [[zero; VECTORS]; ROWS];
            while steps > 0 {
                upcoming.advance();
                // The panel passes through the L1 cache, and pushes the rows out.
                for row in 0..ROWS {
                    prefetch_near(at.left.wrapping_add(row * left_stride + 2 * LINE));
                }
                for _ in 0..steps.min(ROUND) {
                    // The hardware brings the lines between these.
                    for offset in (0..WORDS * width * size_of::<f32>()).step_by(128) {
                        prefetch_near(at.panel.wrapping_byte_add(LOOKAHEAD + offset));
                    }
                    I::step(simd, at, &mut sums);
                    at.advance(WORDS, WORDS * width);
                }
                steps = steps.saturating_sub(ROUND);
            }
            I::arrange(&mut sums);

            let totals = at.line::<S, VECTORS>(simd, 0);
            for row in 0..ROWS {
                let (step, offset) = (at.splat(simd, row, 0), at.splat(simd, row, 1));
                for vector in 0..VECTORS {
                    let units = totals[vector].mul_add(offset, sums[row][vector].of_integers());
                    // The registers hold one tile, so the output keeps the earlier groups' share.
                    let before =
                        if group == 0 { zero } else { Vector::read(simd, place(row, vector)) };
                    sums[row][vector] = units.mul_add(step, before);
                    if steps_left > 0 {
                        sums[row][vector].write(place(row, vector));
                    }
                }
            }
            at.advance(SCALE_WORDS, width);
        }

        // The next tile starts with these rows, and with the panel's start again.
        for row in ROWS..2 * ROWS {
            prefetch_near(left.as_ptr().wrapping_add(row * left_stride));
            prefetch_near(left.as_ptr().wrapping_add(row * left_stride + LINE));
        }
        for offset in (0..LOOKAHEAD).step_by(LINE_BYTES) {
            prefetch_near(panel.as_ptr().wrapping_byte_add(offset));
        }
        let (steps, bias) = (at.line::<S, VECTORS>(simd, 0), at.line::<S, VECTORS>(simd, 1));
        for vector in 0..VECTORS {
            for row in 0..ROWS {
                sums[row][vector] = sums[row][vector].mul_add(steps[vector], bias[vector]);
            }
        }
        at.advance(0, 2 * width);
        for _ in 0..format.outliers.len() {
            let weights = at.line::<S, VECTORS>(simd, 0);
            for row in 0..ROWS {
                let value = at.splat(simd, row, 0);
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].accumulate(value, weights[vector]);
                }
            }
            at.advance(1, width);
        }
        if let Some(residual) = residual {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let term = residual.as_ptr().add(row * output_stride + vector * S::F32_LANES);
                    sums[row][vector] = sums[row][vector] + Vector::read(simd, term);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].write(place(row, vector));
            }
        }
    }
}

struct Portable;

impl Dot<Scalar128b, 1> for Portable {
    #[inline(always)]
    unsafe fn add_products(
        sums: Vector<Scalar128b>,
        [left]: [Vector<Scalar128b>; 1],
        [right]: [Vector<Scalar128b>; 1],
    ) -> Vector<Scalar128b> {
        let dot = |left: u32, right: u32| {
            let bytes = left.to_ne_bytes().into_iter().zip(right.to_ne_bytes());
            bytes.map(|(x, w)| i32::from(x) * i32::from(w.cast_signed())).sum::<i32>() as u32
        };
        sums.lanewise(left.lanewise(right, dot), u32::wrapping_add)
    }
}

/// # Safety
///
/// The tile's output must be as it says.
pub(super) unsafe fn portable(tile: Tile<'_>) {
    // SAFETY: it needs no instructions of its own, and the caller vouches for the output.
    unsafe { multiply::<_, ByLane<Portable>, 1, 2, 2>(Scalar128b, tile) }
}

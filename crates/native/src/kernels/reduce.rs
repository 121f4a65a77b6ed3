//! Sums and maxima along one axis.
//!
//! A long axis is folded in pieces of a fixed length, and then the pieces' results are. So threads
//! share the work, rounding errors stay small, and the order of a sum depends only on the shape.

use pulp::{Simd, WithSimd};

use super::elementwise::{Number, TILE_VALUES, ZeroTiles};
use super::floats::Floats;
use super::rows::MIN_TASK_VALUES;
use super::tasks;
use crate::buffer::Scratch;
use crate::simd::InstructionSet;
use crate::vector::{MAX_LANES, Vector};

/// A piece has at least this many rows, so that the pieces' results are few beside the operand.
const MIN_PIECE_ROWS: usize = 32;

/// How elements combine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fold {
    Sum(Number),
    /// The sum of the floats' squares.
    Squares,
    Max(Number),
}

impl Fold {
    /// How the results of pieces combine.
    pub fn of_results(self) -> Self {
        if self == Self::Squares { Self::Sum(Number::Float) } else { self }
    }

    /// The result for no elements.
    fn identity(self) -> f32 {
        match self {
            Self::Sum(_) | Self::Squares => 0.0,
            Self::Max(number) => f32::from_bits(number.bits(f64::NEG_INFINITY)),
        }
    }

    #[inline(always)]
    fn add<S: Simd>(self, result: Vector<S>, x: Vector<S>) -> Vector<S> {
        match self {
            Self::Sum(number) => number.add(result, x),
            Self::Squares => x.mul_add(x, result),
            Self::Max(number) => number.maximum(result, x),
        }
    }
}

/// Folds the middle axis of `[outer, length, inner]` away.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reduce {
    pub fold: Fold,
    pub length: usize,
    pub inner: usize,
}

impl Reduce {
    /// Overwrites `output`, which is `[outer, inner]`. If `x` starts a variable, `zeros` is that variable's.
    pub fn apply(
        self,
        set: InstructionSet,
        x: Floats<'_>,
        zeros: Option<&ZeroTiles>,
        scratch: &Scratch,
        output: &mut [f32],
    ) {
        let Self { fold, length, inner } = self;
        if output.is_empty() {
            return;
        }
        let piece_rows = (MIN_TASK_VALUES / inner).max(MIN_PIECE_ROWS);
        let pieces = length.div_ceil(piece_rows).max(1);
        let fold_pieces = |results: &mut [f32]| {
            let per_task = MIN_TASK_VALUES.div_ceil(length.clamp(1, piece_rows) * inner);
            tasks::for_each(results.chunks_mut(per_task * inner).enumerate(), |(task, results)| {
                set.run(Pieces {
                    reduce: self,
                    x,
                    zeros: zeros.filter(|_| fold == Fold::Squares),
                    pieces,
                    piece_rows,
                    first: task * per_task,
                    results,
                });
            });
        };
        if pieces == 1 {
            return fold_pieces(output);
        }
        let mut results = scratch.local().take(output.len() * pieces);
        fold_pieces(&mut results);
        let rest = Self { fold: fold.of_results(), length: pieces, inner };
        rest.apply(set, Floats::F32(&results), None, scratch, output);
    }
}

/// The folding of some neighbouring pieces, each to a row of `results`.
struct Pieces<'a> {
    reduce: Reduce,
    x: Floats<'a>,
    /// The parts of `x` that add nothing.
    zeros: Option<&'a ZeroTiles>,
    /// The number of pieces along the axis.
    pieces: usize,
    piece_rows: usize,
    first: usize,
    results: &'a mut [f32],
}

impl WithSimd for Pieces<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The folds of whole gradients get loops of their own, with no choice left inside.
        match self.reduce.fold {
            Fold::Sum(Number::Float) => self.fold(simd, Fold::Sum(Number::Float)),
            Fold::Squares => self.fold(simd, Fold::Squares),
            other => self.fold(simd, other),
        }
    }
}

impl Pieces<'_> {
    #[inline(always)]
    fn fold<S: Simd>(self, simd: S, fold: Fold) {
        let Self {
            reduce: Reduce { length, inner, .. },
            x,
            zeros,
            pieces,
            piece_rows,
            first,
            results,
        } = self;
        let (lanes, identity) = (S::F32_LANES, fold.identity());
        for (piece, result) in (first..).zip(results.chunks_exact_mut(inner)) {
            let row = piece % pieces * piece_rows;
            let start = (piece / pieces * length + row) * inner;
            let end = start + piece_rows.min(length - row) * inner;
            if inner > 1 {
                result.fill(identity);
                for row in (start..end).step_by(inner) {
                    for (at, result) in (row..).step_by(lanes).zip(result.chunks_mut(lanes)) {
                        let x = x.load(simd, at..at + result.len());
                        fold.add(Vector::load(simd, result), x).store(result);
                    }
                }
                continue;
            }
            // Two chains, so that an addition need not wait for the one before it.
            let [mut even, mut odd] = [Vector::splat(simd, identity); 2];
            let mut at = start;
            while at + 2 * lanes <= end {
                // Whole rounds, up to the end of a tile of the flags if there is room for one.
                let in_tile = (TILE_VALUES - at % TILE_VALUES).min(end - at) / (2 * lanes);
                let stop = at + in_tile.max(1) * 2 * lanes;
                if in_tile > 0 && zeros.is_some_and(|zeros| zeros.covers(at)) {
                    at = stop;
                }
                while at < stop {
                    even = fold.add(even, x.load(simd, at..at + lanes));
                    odd = fold.add(odd, x.load(simd, at + lanes..at + 2 * lanes));
                    at += 2 * lanes;
                }
            }
            while at < end {
                even = fold.add(even, x.load(simd, at..end).first_lanes(end - at, identity));
                at += lanes;
            }
            let (fold, mut all) = (fold.of_results(), [identity; 2 * MAX_LANES]);
            let mut total = fold.add(even, odd);
            for halving in (0..lanes.ilog2()).rev() {
                total.store(&mut all);
                total = fold.add(total, Vector::load(simd, &all[1 << halving..]));
            }
            total.store(result);
        }
    }
}

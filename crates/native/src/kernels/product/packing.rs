//! Copies a product's operands, in either orientation and precision, into the layouts that a tile reads.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::kernels::floats::Floats;
use crate::kernels::pairs::PairSet;
use crate::simd::InstructionSet;
use crate::vector::{MAX_LANES, Vector};

/// What each 32-bit word of a packed operand holds.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// One step of depth.
    F32,
    /// One step of depth, rounded to bf16.
    Rounded,
    /// Two steps of depth, in bf16.
    Pair(PairSet),
}

impl Word {
    /// The number of words for this much depth.
    pub fn count(self, depth: usize) -> usize {
        if let Self::Pair(_) = self { depth.div_ceil(2) } else { depth }
    }
}

/// One operand, as lines of equal depth: the left one's rows, or the right one's columns.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a> {
    pub values: Floats<'a>,
    /// Whether a line's values are neighbours in memory. Otherwise those of a step of depth are.
    pub is_along_depth: bool,
    /// The distance between lines in the first case, and between steps in the second.
    pub stride: usize,
}

/// A rectangle of an operand, on its way to `packed`.
pub(super) struct Pack<'a> {
    pub source: Lines<'a>,
    pub word: Word,
    /// The depth of the whole operand.
    pub depth: usize,
    pub lines: Range<usize>,
    pub words: Range<usize>,
    /// Whether `packed` has a row for each line. Otherwise it has one for each word of depth.
    pub by_line: bool,
    pub packed: &'a mut [f32],
    /// The distance between the rows of `packed`. Each is filled up to whole vectors with zeros.
    pub stride: usize,
}

impl Pack<'_> {
    pub fn run(&mut self, set: InstructionSet) {
        match self.word {
            Word::Pair(pairs) => pairs.run(self),
            Word::F32 | Word::Rounded => set.run(self),
        }
    }

    /// A vector of words, from index `at` of the source's row `row`. A row is a line or a word of depth.
    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, word: Word, row: usize, at: usize) -> Vector<S> {
        let Lines { is_along_depth, .. } = self.source;
        match word {
            Word::F32 => self.values(simd, row, at),
            Word::Rounded => self.values(simd, row, at).round_to_bf16(),
            Word::Pair(pairs) if is_along_depth => {
                let second = self.values(simd, row, 2 * at + S::F32_LANES);
                pairs.join(self.values(simd, row, 2 * at), second)
            }
            Word::Pair(pairs) => {
                let second = match 2 * row + 1 < self.depth {
                    true => self.values(simd, 2 * row + 1, at),
                    false => Vector::splat(simd, 0.0),
                };
                pairs.zip(self.values(simd, 2 * row, at), second)
            }
        }
    }

    /// A vector of the source's own values, with zeros past the end of the row.
    #[inline(always)]
    fn values<S: Simd>(&self, simd: S, row: usize, at: usize) -> Vector<S> {
        let Lines { values, is_along_depth, stride } = self.source;
        let end = if is_along_depth { self.depth } else { self.lines.end };
        values.load(simd, row * stride + at.min(end)..row * stride + end)
    }

    #[inline(always)]
    fn copy<S: Simd>(&mut self, simd: S, word: Word) {
        let (lanes, stride) = (S::F32_LANES, self.stride);
        let (rows, columns) = match self.source.is_along_depth {
            true => (self.lines.clone(), self.words.clone()),
            false => (self.words.clone(), self.lines.clone()),
        };
        if self.source.is_along_depth == self.by_line {
            for (index, row) in rows.enumerate() {
                for at in (0..columns.len()).step_by(lanes) {
                    let words = self.read(simd, word, row, columns.start + at);
                    words.store(&mut self.packed[index * stride + at..][..lanes]);
                }
            }
            return;
        }
        let zeros = Vector::splat(simd, 0.0);
        for first in (0..rows.len()).step_by(lanes) {
            for at in (0..columns.len()).step_by(lanes) {
                let mut square = [zeros; MAX_LANES];
                for (row, words) in (rows.start + first..rows.end).zip(&mut square[..lanes]) {
                    *words = self.read(simd, word, row, columns.start + at);
                }
                Vector::transpose(&mut square);
                for (column, words) in (at..columns.len()).zip(&square[..lanes]) {
                    words.store(&mut self.packed[column * stride + first..][..lanes]);
                }
            }
        }
    }
}

impl WithSimd for &mut Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Each kind gets loops of its own, with no choice left inside.
        match self.word {
            Word::F32 => self.copy(simd, Word::F32),
            Word::Rounded => self.copy(simd, Word::Rounded),
            Word::Pair(pairs) if S::F32_LANES == MAX_LANES => self.copy(simd, Word::Pair(pairs)),
            Word::Pair(_) => unreachable!("pairs are packed with AVX-512"),
        }
    }
}

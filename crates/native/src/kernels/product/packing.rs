//! Copies a product's operands, in either orientation and precision, into the layouts that a tile reads.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::kernels::floats::{Float, Floats};
use crate::kernels::pairs::PairSet;
use crate::prefetch::Rectangle;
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
    /// The steps of depth in a word.
    #[inline(always)]
    pub fn steps(self) -> usize {
        if let Self::Pair(_) = self { 2 } else { 1 }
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

/// A rectangle of an operand, as it lies in memory.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    /// From the rectangle's first value on.
    pub source: Lines<'a>,
    rows: usize,
    width: usize,
}

impl<'a> Lines<'a> {
    /// The lines as rows of words and the distance between them, if they already lie that way.
    pub(super) fn as_words(self, word: Word, depth: usize) -> Option<(&'a [f32], usize)> {
        match (self.values, word) {
            _ if !self.is_along_depth => None,
            (Floats::F32(values), Word::F32) => Some((values, self.stride)),
            (Floats::Bf16(values), Word::Pair(_)) if (depth | self.stride).is_multiple_of(2) => {
                let pairs = bytemuck::try_cast_slice(&values[..values.len() & !1]).ok()?;
                Some((pairs, self.stride / 2))
            }
            _ => None,
        }
    }

    pub(super) fn part(self, lines: Range<usize>, depth: Range<usize>) -> Part<'a> {
        let [rows, columns] = if self.is_along_depth { [lines, depth] } else { [depth, lines] };
        let values = self.values.skip(rows.start * self.stride + columns.start);
        Part { source: Self { values, ..self }, rows: rows.len(), width: columns.len() }
    }
}

impl Part<'_> {
    fn memory(self) -> Rectangle {
        let Self { source: Lines { values, stride, .. }, rows, width } = self;
        match values {
            Floats::F32(values) => Rectangle::new(values.as_ptr(), rows, width, stride),
            Floats::Bf16(values) => Rectangle::new(values.as_ptr(), rows, width, stride),
        }
    }
}

/// A part of an operand, on its way to `packed`.
pub(super) struct Pack<'a> {
    pub part: Part<'a>,
    pub word: Word,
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

    #[inline(always)]
    fn copy<S: Simd, T: Float>(&mut self, simd: S, values: &[T], word: Word, is_along_depth: bool) {
        let (Part { source, rows, width }, lanes) = (self.part, S::F32_LANES);
        if rows == 0 || width == 0 {
            return;
        }
        let reader =
            Reader { simd, values, stride: source.stride, rows, width, word, is_along_depth };
        // The source's rows and values that make one row and one column of words.
        let (tall, wide) = if is_along_depth { (1, word.steps()) } else { (word.steps(), 1) };
        let (word_rows, words) = (rows.div_ceil(tall), width.div_ceil(wide));
        let (whole_rows, whole_words) = (rows / tall, width / wide / lanes * lanes);
        let transposes = is_along_depth != self.by_line;
        let (height, breadth) = if transposes { (words, word_rows) } else { (word_rows, words) };
        assert!((rows - 1) * source.stride + width <= values.len());
        assert!((height - 1) * self.stride + breadth.next_multiple_of(lanes) <= self.packed.len());

        let (packed, stride) = (self.packed.as_mut_ptr(), self.stride);
        // Short rows far apart defeat the processor's own prefetching.
        let mut upcoming = self.part.memory();
        upcoming.prefetch_rows(lanes * tall);
        if !transposes {
            for row in 0..word_rows {
                upcoming.prefetch_rows(tall);
                let whole = if row < whole_rows { whole_words } else { 0 };
                // SAFETY: the assertions cover a whole vector of the source, and any one of `packed`.
                unsafe {
                    let (to, mut at) = (packed.add(row * stride), 0);
                    while at < whole {
                        reader.whole(row, at).write(to.add(at));
                        at += lanes;
                    }
                    while at < words {
                        reader.partial(row, at).write(to.add(at));
                        at += lanes;
                    }
                }
            }
            return;
        }
        let rows_ahead = (lanes * tall).div_ceil(words.div_ceil(lanes));
        for first in (0..word_rows).step_by(lanes) {
            for at in (0..words).step_by(lanes) {
                upcoming.prefetch_rows(rows_ahead);
                let mut square = [Vector::splat(simd, 0.0); MAX_LANES];
                let to = packed.wrapping_add(at * stride + first);
                // SAFETY: the assertions cover a whole square of the source, and the rows of `packed`.
                unsafe {
                    if first + lanes <= whole_rows && at < whole_words {
                        for row in 0..lanes {
                            square[row] = reader.whole(first + row, at);
                        }
                        Vector::transpose(&mut square);
                        for row in 0..lanes {
                            square[row].write(to.add(row * stride));
                        }
                    } else {
                        let mut square = square;
                        for row in 0..lanes.min(word_rows - first) {
                            square[row] = reader.partial(first + row, at);
                        }
                        Vector::transpose(&mut square);
                        for row in 0..lanes.min(words - at) {
                            square[row].write(to.add(row * stride));
                        }
                    }
                }
            }
        }
    }

    /// Each kind of word gets loops of its own, with no choice left inside.
    #[inline(always)]
    fn copy_from<S: Simd, T: Float>(&mut self, simd: S, values: &[T]) {
        match (self.word, self.part.source.is_along_depth) {
            (Word::Pair(_), _) if S::F32_LANES < MAX_LANES => unreachable!("pairs need AVX-512"),
            (Word::Pair(pairs), true) => self.copy(simd, values, Word::Pair(pairs), true),
            (Word::Pair(pairs), false) => self.copy(simd, values, Word::Pair(pairs), false),
            (Word::F32 | Word::Rounded, is_along_depth) => {
                self.copy(simd, values, Word::F32, is_along_depth);
            }
        }
    }
}

impl WithSimd for &mut Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.part.source.values {
            Floats::F32(values) => self.copy_from(simd, values),
            Floats::Bf16(values) => self.copy_from(simd, values),
        }
        if let Word::Rounded = self.word {
            for words in self.packed.chunks_mut(S::F32_LANES) {
                Vector::load(simd, words).round_to_bf16().store(words);
            }
        }
    }
}

/// A part's values as rows of words.
struct Reader<'a, S, T> {
    simd: S,
    values: &'a [T],
    stride: usize,
    rows: usize,
    width: usize,
    word: Word,
    is_along_depth: bool,
}

impl<S: Simd, T: Float> Reader<'_, S, T> {
    /// The row and the column of the one or two vectors of values behind a vector of words.
    #[inline(always)]
    fn places(&self, row: usize, at: usize) -> [(usize, usize); 2] {
        match self.word {
            Word::Pair(_) if self.is_along_depth => [(row, 2 * at), (row, 2 * at + S::F32_LANES)],
            Word::Pair(_) => [(2 * row, at), (2 * row + 1, at)],
            Word::F32 | Word::Rounded => [(row, at); 2],
        }
    }

    #[inline(always)]
    fn combine(&self, first: Vector<S>, second: Vector<S>) -> Vector<S> {
        match self.word {
            Word::Pair(pairs) if self.is_along_depth => pairs.join(first, second),
            Word::Pair(pairs) => pairs.zip(first, second),
            Word::F32 | Word::Rounded => first,
        }
    }

    /// # Safety
    ///
    /// All the values behind the vector must be within `values`.
    #[inline(always)]
    unsafe fn whole(&self, row: usize, at: usize) -> Vector<S> {
        let ([(row, at), (other_row, other_at)], start) =
            (self.places(row, at), self.values.as_ptr());
        // SAFETY: the caller vouches for both.
        unsafe {
            let first = T::read(self.simd, start.add(row * self.stride + at));
            self.combine(first, T::read(self.simd, start.add(other_row * self.stride + other_at)))
        }
    }

    /// [`Self::whole`], with zeros for what is outside the part.
    #[inline(always)]
    fn partial(&self, row: usize, at: usize) -> Vector<S> {
        let [first, second] = self.places(row, at).map(|(row, at)| match row < self.rows {
            true => &self.values[row * self.stride..][at.min(self.width)..self.width],
            false => &[],
        });
        self.combine(T::load(self.simd, first), T::load(self.simd, second))
    }
}

//! The left-hand rows of a product in bf16 or int8.

use pulp::{Simd, WithSimd};

use super::bf16::Bf16Set;
use super::int8::ByteRows;
use super::shared_output::SharedOutput;
use super::submatrix::Submatrix;
use super::tile::MAX_ROWS;
use crate::buffer::{Buffer, BufferPool, LINE};
use crate::simd::InstructionSet;

/// How rows of one width are narrowed. Slices of f32 carry the words that they become.
pub(crate) struct RowFormat {
    set: InstructionSet,
    pub width: usize,
    pub(super) encoding: Encoding,
}

pub(super) enum Encoding {
    Bf16(Bf16Set),
    Bytes(ByteRows),
}

impl RowFormat {
    pub fn bf16(bf16: Bf16Set, width: usize) -> Self {
        Self { set: bf16.set, width, encoding: Encoding::Bf16(bf16) }
    }

    pub fn bytes(set: InstructionSet, rows: ByteRows) -> Self {
        Self { set, width: rows.width, encoding: Encoding::Bytes(rows) }
    }

    /// The words that a row takes.
    pub fn words(&self) -> usize {
        match &self.encoding {
            Encoding::Bf16(_) => self.width.div_ceil(2),
            Encoding::Bytes(rows) => rows.words(),
        }
    }

    /// The distance between rows in a [`Self::buffer`]. An odd number of cache lines puts a tile's
    /// rows in different cache sets.
    pub fn stride(&self) -> usize {
        (self.words().div_ceil(LINE) | 1) * LINE
    }

    /// Room for `rows` rows, and for the rest of the last tile, which is read but has no effect.
    pub fn buffer<'a>(&self, rows: usize, buffers: &'a BufferPool) -> Buffer<'a> {
        buffers.take((rows + MAX_ROWS) * self.stride())
    }

    /// The number of columns that must be narrowed together.
    pub(super) fn span(&self) -> usize {
        match &self.encoding {
            Encoding::Bf16(_) => 2,
            Encoding::Bytes(rows) => rows.span(),
        }
    }

    /// Narrows whole rows into rows of `words` that start `stride` apart.
    pub fn narrow(&self, values: &[f32], words: &mut [f32], stride: usize) {
        let (rows, columns) = (0..values.len() / self.width, 0..self.width);
        let source = Submatrix { values, stride: self.width, rows, columns };
        // SAFETY: the words are borrowed mutably.
        unsafe { self.store(source, SharedOutput::new(words, stride)) };
    }

    /// Narrows `source`, whose columns are whole [spans](Self::span) or end with the row.
    ///
    /// # Safety
    ///
    /// Nothing else may use the words of those rows and columns meanwhile.
    pub(super) unsafe fn store(&self, source: Submatrix<'_>, words: SharedOutput<'_>) {
        self.set.run(Narrow { format: self, source, words });
    }
}

/// Only [`RowFormat::store`] makes one, whose caller has the rectangle's words to itself.
struct Narrow<'a> {
    format: &'a RowFormat,
    source: Submatrix<'a>,
    words: SharedOutput<'a>,
}

impl WithSimd for Narrow<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { format, source, words } = self;
        match &format.encoding {
            Encoding::Bf16(bf16) => {
                let pairs = source.columns.start / 2..source.columns.end.div_ceil(2);
                for row in source.rows.clone() {
                    // SAFETY: these are the rectangle's words.
                    let words = unsafe { words.row(row, &pairs) };
                    bf16.narrow(simd, source.row(row, &source.columns), words);
                }
            }
            // SAFETY: the caller of `store` makes the same promise.
            Encoding::Bytes(rows) => unsafe { rows.quantize(simd, &source, words) },
        }
    }
}

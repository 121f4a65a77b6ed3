//! The operands, and the part of them that is one unit of work.

use std::ops::Range;

use crate::buffer::Scratch;
use crate::kernels::floats::Floats;
use crate::kernels::mask::Mask;
use crate::simd::InstructionSet;

/// `dropout(softmax(scale × Q Kᵀ + bias)) V`, within each sequence.
pub(crate) struct TrainingAttention<'a> {
    pub set: InstructionSet,
    /// `[T, 3, A, D]`.
    pub qkv: Floats<'a>,
    pub heads: usize,
    pub head_width: usize,
    /// The tokens of each sequence. They tile `0..T`.
    pub sequences: &'a [Range<usize>],
    pub scale: f32,
    /// The greatest distance at which a query sees a key.
    pub window: Option<usize>,
    /// `[A, 2P − 1]`, where no sequence is longer than P. Query i and key j take `j − i + P − 1`.
    pub bias: Option<&'a [f32]>,
    /// What is added to `Q Kᵀ` for the relative position of each key.
    pub positions: Option<PositionTables<'a>>,
    pub dropout: Option<AttentionDropout<'a>>,
    pub scratch: &'a Scratch,
}

/// The tables of relative positions, where no sequence is longer than P.
#[derive(Clone, Copy)]
pub(crate) struct PositionTables<'a> {
    /// `[2P − 1]`. Query i and key j take the row at `j − i + P − 1`. Rows grow in steps of 0 or 1.
    pub rows: &'a [i32],
    /// Kr, which multiplies queries, and Qr, which multiplies keys: `[rows, A, D]`.
    pub tables: [Option<&'a [f32]>; 2],
}

impl<'a> PositionTables<'a> {
    /// The row for each offset in a sequence of `length` tokens, from `1 − length` on.
    pub(super) fn rows_within(self, length: usize) -> &'a [i32] {
        &self.rows[self.rows.len() / 2 + 1 - length..][..2 * length - 1]
    }

    /// The tables' rows that a sequence of `length` tokens uses. They are fewer than twice its tokens.
    pub(super) fn span(self, length: usize) -> Range<usize> {
        let rows = self.rows_within(length);
        rows[0] as usize..rows[rows.len() - 1] as usize + 1
    }
}

/// Query i, head a and key j have the index `diagonal[i] + a × head_stride + (j − i)` in the mask.
#[derive(Clone, Copy)]
pub(crate) struct AttentionDropout<'a> {
    pub mask: Mask,
    /// `[T]`.
    pub diagonal: &'a [u32],
    pub head_stride: u32,
}

impl TrainingAttention<'_> {
    /// `A × D`.
    pub(super) fn width(&self) -> usize {
        self.heads * self.head_width
    }

    pub(super) fn tokens(&self) -> usize {
        self.qkv.len() / (3 * self.width())
    }
}

/// One head of one sequence, which is not empty.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub attention: &'a TrainingAttention<'a>,
    pub tokens: &'a Range<usize>,
    pub index: usize,
}

/// Some of a head's rows in a matrix that is `A × D` wide.
pub(super) struct Rows {
    pub first: usize,
    pub step: usize,
    pub count: usize,
    pub columns: Range<usize>,
    /// The width of the whole matrix.
    pub width: usize,
}

/// One of the three rows that a token has in `qkv`.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Query,
    Key,
    Value,
}

impl Head<'_> {
    /// The rows of these places of the sequence in a `[T, A, D]` tensor.
    #[inline(always)]
    pub fn rows(self, places: &Range<usize>) -> Rows {
        let head_width = self.attention.head_width;
        Rows {
            first: self.tokens.start + places.start,
            step: 1,
            count: places.len(),
            columns: self.index * head_width..(self.index + 1) * head_width,
            width: self.attention.width(),
        }
    }

    /// The rows of these places of the sequence in a `[T, 3, A, D]` tensor.
    #[inline(always)]
    pub fn qkv_rows(self, role: Role, places: &Range<usize>) -> Rows {
        let rows = self.rows(places);
        Rows { first: 3 * rows.first + role as usize, step: 3, ..rows }
    }

    /// The factor on the probabilities that dropout keeps.
    #[inline(always)]
    pub fn dropout_scale(self) -> f32 {
        self.attention.dropout.map_or(1.0, |dropout| dropout.mask.scale)
    }
}

impl Rows {
    /// Where the row of this index lies among the matrix's values.
    #[inline(always)]
    pub fn values(&self, index: usize) -> Range<usize> {
        let start = (self.first + index * self.step) * self.width + self.columns.start;
        start..start + self.columns.len()
    }
}

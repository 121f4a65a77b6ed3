//! A rectangle of a matrix, in memory of its own or in place.

use std::ops::Range;

/// Some columns of some rows.
pub(super) struct Submatrix<'a> {
    pub values: &'a [f32],
    /// The distance between two rows of `values`.
    pub stride: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Submatrix<'_> {
    /// Some of its columns in one of its rows. Both are counted as in the whole matrix.
    #[inline(always)]
    pub fn row(&self, row: usize, columns: &Range<usize>) -> &[f32] {
        let start = (row - self.rows.start) * self.stride + columns.start - self.columns.start;
        &self.values[start..][..columns.len()]
    }
}

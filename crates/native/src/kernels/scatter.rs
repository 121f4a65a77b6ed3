//! Adding rows into a table, which is the gradient of an embedding.

use pulp::{Simd, WithSimd};

use super::elementwise::Number;
use super::rows::MIN_TASK_VALUES;
use super::shared_output::SharedOutput;
use super::tasks;
use crate::buffer::LINE;
use crate::prefetch::prefetch;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// How many rows ahead the table's are fetched, since they lie anywhere in memory.
const LOOKAHEAD: usize = 4;

/// Adds each of `rows` to the row of `table` at its index. One outside the table is left out, as in XLA.
pub(crate) fn scatter_add(
    set: InstructionSet,
    number: Number,
    rows: &[f32],
    indices: &[i32],
    table: &mut [f32],
) {
    if rows.is_empty() {
        return;
    }
    let width = rows.len() / indices.len();
    let table = SharedOutput::new(table, width);
    // Each task takes some columns of every row, so the order of a sum is that of the indices.
    let count = rayon::current_num_threads().min(rows.len().div_ceil(MIN_TASK_VALUES));
    let share = width.div_ceil(count).next_multiple_of(LINE);
    tasks::for_each((0..width).step_by(share), |first| {
        let columns = first..width.min(first + share);
        let row_of =
            |at: usize| usize::try_from(*indices.get(at)?).ok().filter(|&row| row < table.rows());
        for (at, term) in rows.chunks_exact(width).enumerate() {
            if let Some(row) = row_of(at + LOOKAHEAD) {
                let lines = columns.clone().step_by(LINE);
                lines.for_each(|column| prefetch(table.address(row * width + column)));
            }
            let Some(row) = row_of(at) else { continue };
            // SAFETY: no other task has these columns.
            let sum = unsafe { table.row(row, &columns) };
            set.run(Add { number, sum, term: &term[columns.clone()] });
        }
    });
}

/// `sum += term`.
pub(super) struct Add<'a> {
    pub number: Number,
    pub sum: &'a mut [f32],
    pub term: &'a [f32],
}

impl WithSimd for Add<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for (sum, term) in self.sum.chunks_mut(S::F32_LANES).zip(self.term.chunks(S::F32_LANES)) {
            self.number.add(Vector::load(simd, sum), Vector::load(simd, term)).store(sum);
        }
    }
}

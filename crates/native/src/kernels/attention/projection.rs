//! The projection to queries, keys and values together with attention, a few heads at a time.
//!
//! All the heads' projections would outgrow the L2 cache. Those of a few stay in the cache of the
//! core that computed them until it has used them, and the results have the same bits.

use diptych_ops::TokenBatch;
use rayon::prelude::*;

use super::operands::Attention;
use super::sequences::attend;
use crate::cache::projection_budget;
use crate::kernels::dense::{Call, DenseWeights, Output, Thirds, is_balanced};
use crate::kernels::shared_output::SharedOutput;

/// The columns of the queries that a task should take, unless it is better to project them all first.
pub(crate) fn task_width(
    attention: &Attention,
    dense: &DenseWeights,
    call: &Call<'_>,
) -> Option<usize> {
    let (Attention { width, head_width, .. }, panel) = (*attention, dense.panel_width()?);
    let suits = |columns: &usize| {
        width.is_multiple_of(*columns)
            && columns.is_multiple_of(panel)
            && 3 * columns * call.rows * size_of::<f32>() <= projection_budget()
            && is_balanced(width / columns, call.threads)
    };
    let widths = (1..=width / head_width).rev().map(|heads| heads * head_width);
    widths.filter(|_| attention.spec.disentangled.is_none()).find(suits)
}

/// Overwrites `output` with attention over the result of `call`, in tasks of the given [width](task_width).
pub(crate) fn project_and_attend(
    attention: &Attention,
    (dense, call): (&DenseWeights, Call<'_>),
    width: usize,
    batch: &TokenBatch,
    output: &mut [f32],
) {
    let output = SharedOutput::new(output, attention.width);
    (0..attention.width / width).into_par_iter().with_max_len(1).for_each(|task| {
        let (first, tensors) = (task * width, attention.scratch.local());
        let mut qkv = tensors.take(call.rows * 3 * width);
        let call = Call { thirds: Some(Thirds { first, width }), threads: 1, ..call };
        dense.apply(call, Output::floats(&mut qkv, 3 * width));
        let first_head = first / attention.head_width;
        // SAFETY: no other task has these heads.
        unsafe {
            attend(
                &Attention { qkv: &qkv, width, first_head, tensors, ..*attention },
                batch,
                &output,
            )
        };
    });
}

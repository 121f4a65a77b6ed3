//! The choice of a kernel for each sequence. It depends only on the options and on the sequence's own length.

use diptych_ops::TokenBatch;
use rayon::prelude::*;

use super::operands::{Attention, Sequence};
use super::precision::Precision;
use super::{blocked, short};
use crate::kernels::shared_output::SharedOutput;

/// Up to this length, packing and narrowing a head's operands would cost more than it saves.
const MAX_SHORT_LENGTH: usize = 32;

/// Overwrites `output`, which is `[T, width]`.
pub(crate) fn apply(attention: &Attention, batch: &TokenBatch, output: &mut [f32]) {
    // SAFETY: the output is borrowed mutably.
    unsafe { attend(attention, batch, &SharedOutput::new(output, attention.width)) };
}

/// Writes the columns of `attention`'s heads.
///
/// # Safety
///
/// Nothing else may use those columns of `output` meanwhile.
pub(super) unsafe fn attend(attention: &Attention, batch: &TokenBatch, output: &SharedOutput<'_>) {
    let precision = Precision::of(attention);
    (0..batch.sequence_count()).into_par_iter().with_max_len(1).for_each(|index| {
        let sequence = Sequence::new(attention, batch, index, output);
        if sequence.len() <= MAX_SHORT_LENGTH && attention.projected.is_none() {
            short::attend(attention, &sequence);
        } else {
            blocked::attend(attention, &precision, &sequence);
        }
    });
}

//! Scaled dot-product attention for inference, in memory that is linear in the length.
//!
//! There are two kernels. The choice depends only on the options and on the sequence's own length.

mod blocked;
mod disentangled;
mod operands;
mod positions;
mod product;
mod rotary;
mod short;
mod softmax;

use diptych_ops::TokenBatch;
use rayon::prelude::*;

pub(crate) use self::disentangled::ProjectedPositions;
pub(crate) use self::operands::Attention;
use self::operands::Sequence;
pub(crate) use self::positions::PositionCache;
use super::shared_output::SharedOutput;

/// Up to this length a head's keys and values stay in the near caches, where [`short`] needs them.
const MAX_SHORT_LENGTH: usize = 512;

/// Overwrites `output`, which is `[T, width]`.
pub(crate) fn apply(attention: &Attention, batch: &TokenBatch, output: &mut [f32]) {
    assert!(attention.width.is_multiple_of(attention.spec.heads), "heads must divide the width");
    let output = SharedOutput::new(output, attention.width);
    (0..batch.sequence_count()).into_par_iter().with_max_len(1).for_each(|index| {
        let sequence = Sequence::new(attention, batch, index, &output);
        if sequence.len() <= MAX_SHORT_LENGTH && attention.projected.is_none() {
            short::attend(attention, &sequence);
        } else {
            blocked::attend(attention, &sequence);
        }
    });
}

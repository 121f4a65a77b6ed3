//! Scaled dot-product attention for inference, in memory that is linear in the length.
//!
//! There are two kernels. The choice depends only on the options and on the sequence's own length.

mod blocked;
mod disentangled;
mod integers;
mod operands;
mod positions;
mod precision;
mod product;
mod rotary;
mod scores;
mod short;
mod softmax;
mod transpose;
mod zip;

use diptych_ops::TokenBatch;
use rayon::prelude::*;

pub(crate) use self::disentangled::ProjectedPositions;
pub(crate) use self::operands::Attention;
use self::operands::Sequence;
pub(crate) use self::positions::PositionCache;
use self::precision::Precision;
use super::shared_output::SharedOutput;

/// Up to this length, packing and narrowing a head's operands would cost more than it saves.
const MAX_SHORT_LENGTH: usize = 32;

/// Overwrites `output`, which is `[T, width]`.
pub(crate) fn apply(attention: &Attention, batch: &TokenBatch, output: &mut [f32]) {
    assert!(attention.width.is_multiple_of(attention.spec.heads), "heads must divide the width");
    let output = SharedOutput::new(output, attention.width);
    let precision = Precision::of(attention);
    (0..batch.sequence_count()).into_par_iter().with_max_len(1).for_each(|index| {
        let sequence = Sequence::new(attention, batch, index, &output);
        if sequence.len() <= MAX_SHORT_LENGTH && attention.projected.is_none() {
            short::attend(attention, &sequence);
        } else {
            blocked::attend(attention, &precision, &sequence);
        }
    });
}

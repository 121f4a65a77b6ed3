//! The gradient of a tensor that all sequences use: the bias, or a table of positions.
//!
//! Each head of each sequence writes its own share, and the shares are added up in a fixed order.
//! A sequence has fewer offsets than twice its tokens, so the shares take memory in proportion.

use std::ops::Range;

use super::head::{Head, TrainingAttention};
use crate::buffer::Buffer;
use crate::kernels::shared_output::SharedOutput;

pub(super) struct Shares<'a> {
    attention: &'a TrainingAttention<'a>,
    tensor: Tensor,
    gradient: &'a mut [f32],
    /// `[A, 2T × width]`.
    values: Buffer<'a>,
}

#[derive(Clone, Copy)]
enum Tensor {
    /// A share has a value for each offset, from the greatest to the least.
    Bias,
    /// A share has a head's values for each row that its sequence uses.
    Table,
}

impl Tensor {
    /// The values for one offset or row.
    fn width(self, attention: &TrainingAttention<'_>) -> usize {
        match self {
            Self::Bias => 1,
            Self::Table => attention.head_width,
        }
    }

    /// The offsets or rows that a sequence of `length` tokens has a share in.
    fn span(self, attention: &TrainingAttention<'_>, length: usize) -> Range<usize> {
        match self {
            Self::Bias => 0..2 * length - 1,
            Self::Table => attention.positions.expect("a table has rows").span(length),
        }
    }

    /// Where a sequence's share lies among those of one head.
    fn place(self, attention: &TrainingAttention<'_>, tokens: &Range<usize>) -> Range<usize> {
        let (width, count) = (self.width(attention), self.span(attention, tokens.len()).len());
        assert!(count < 2 * tokens.len(), "the rows of positions must grow in steps of 0 or 1");
        2 * tokens.start * width..(2 * tokens.start + count) * width
    }
}

impl<'a> Shares<'a> {
    pub fn of_bias(attention: &'a TrainingAttention<'a>, gradient: &'a mut [f32]) -> Self {
        Self::new(attention, Tensor::Bias, gradient)
    }

    pub fn of_table(attention: &'a TrainingAttention<'a>, gradient: &'a mut [f32]) -> Self {
        Self::new(attention, Tensor::Table, gradient)
    }

    fn new(attention: &'a TrainingAttention<'a>, tensor: Tensor, gradient: &'a mut [f32]) -> Self {
        let len = attention.heads * 2 * attention.tokens() * tensor.width(attention);
        Self { attention, tensor, gradient, values: attention.scratch.shared().take(len) }
    }

    /// The shares, for threads to fill.
    pub fn shared(&mut self) -> SharedShares<'_> {
        let per_head = (self.values.len() / self.attention.heads).max(1);
        SharedShares { tensor: self.tensor, values: SharedOutput::new(&mut self.values, per_head) }
    }

    /// Overwrites the gradient with the sum of the shares.
    pub fn add_up(self) {
        let Self { attention, tensor, gradient, values } = self;
        let (heads, width) = (attention.heads, tensor.width(attention));
        let add = |(sum, value): (&mut f32, &f32)| *sum += value;
        gradient.fill(0.0);
        for head in 0..heads {
            for tokens in attention.sequences.iter().filter(|tokens| !tokens.is_empty()) {
                let share = &values[head * values.len() / heads..][tensor.place(attention, tokens)];
                match tensor {
                    Tensor::Bias => {
                        let offsets = gradient.len() / heads;
                        let sums = &mut gradient[head * offsets + (offsets - share.len()) / 2..];
                        sums.iter_mut().zip(share.iter().rev()).for_each(add);
                    }
                    Tensor::Table => {
                        let rows = tensor.span(attention, tokens.len());
                        for (row, share) in rows.zip(share.chunks_exact(width)) {
                            let sums = &mut gradient[(row * heads + head) * width..];
                            sums.iter_mut().zip(share).for_each(add);
                        }
                    }
                }
            }
        }
    }
}

pub(super) struct SharedShares<'a> {
    tensor: Tensor,
    values: SharedOutput<'a>,
}

impl SharedShares<'_> {
    /// The share of one head of one sequence.
    ///
    /// # Safety
    ///
    /// While the slice lives, no other may be taken for the same head of the same sequence.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn of(&self, head: Head<'_>) -> &mut [f32] {
        // SAFETY: `place` keeps each share within its own tokens' room, which the caller has to itself.
        unsafe { self.values.row(head.index, &self.tensor.place(head.attention, head.tokens)) }
    }
}

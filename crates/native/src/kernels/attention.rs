//! Scaled dot-product attention, a few queries at a time, so that scores stay in the L1 cache.

use std::ops::Range;

use diptych_ops::TokenBatch;
use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

use super::panels::PanelLayout;
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::BufferPool;
use crate::simd::{InstructionSet, reduce};

/// A key whose score is this far below the best gets no weight. Its true weight, under 2e-22,
/// would be lost in rounding, and could make subnormal products, which are slow on some processors.
const NEGLIGIBLE_SCORE: f32 = -50.0;

/// Attention over `qkv`, which is `[T, 3 × width]`.
pub(crate) struct Attention<'a> {
    pub set: InstructionSet,
    pub qkv: &'a [f32],
    pub width: usize,
    pub heads: usize,
}

impl Attention<'_> {
    /// Overwrites `output`, which is `[T, width]`.
    pub fn apply(&self, batch: &TokenBatch, scratch: &BufferPool, output: &mut [f32]) {
        assert!(self.width.is_multiple_of(self.heads), "heads must divide the width");
        let output = SharedOutput::new(output, self.width);
        (0..batch.sequence_count() * self.heads).into_par_iter().with_max_len(1).for_each(|task| {
            let (tokens, head) = (batch.sequence(task / self.heads), task % self.heads);
            // SAFETY: sequences do not overlap, and no two tasks have the same sequence and head.
            unsafe { self.attend(tokens, head, scratch, &output) };
        });
    }

    /// Computes one head of one sequence.
    ///
    /// # Safety
    ///
    /// Nothing else may use that head's columns of those tokens' rows meanwhile.
    unsafe fn attend(
        &self,
        tokens: Range<usize>,
        head: usize,
        scratch: &BufferPool,
        output: &SharedOutput,
    ) {
        let Self { set, width, .. } = *self;
        let (head_width, stride) = (width / self.heads, 3 * width);
        let qkv = &self.qkv[tokens.start * stride + head * head_width..];
        let key_layout = PanelLayout::new(set, head_width, tokens.len());
        let value_layout = PanelLayout::new(set, tokens.len(), head_width);
        let (score_stride, context_stride) =
            (key_layout.padded_columns(), value_layout.padded_columns());

        let mut scratch = scratch.take(
            key_layout.len()
                + value_layout.len()
                + tile::MAX_ROWS * (score_stride + context_stride),
        );
        let (keys, rest) = scratch.split_at_mut(key_layout.len());
        let (values, rest) = rest.split_at_mut(value_layout.len());
        let (scores, context) = rest.split_at_mut(tile::MAX_ROWS * score_stride);
        key_layout.pack_transposed(&qkv[width..], stride, keys);
        value_layout.pack(&qkv[2 * width..], stride, values);

        let scale = (head_width as f32).sqrt().recip();
        let columns = head * head_width..(head + 1) * head_width;
        for first in (0..tokens.len()).step_by(tile::MAX_ROWS) {
            let rows = tile::MAX_ROWS.min(tokens.len() - first);
            multiply(set, rows, (&qkv[first * stride..], stride), key_layout, keys, scores);
            let mut totals = [0.0; tile::MAX_ROWS];
            for (scores, total) in scores.chunks_exact_mut(score_stride).zip(&mut totals[..rows]) {
                *total = set.run(Exponentiate { scores, keys: tokens.len(), scale });
            }
            multiply(set, rows, (scores, score_stride), value_layout, values, context);
            for (row, context) in context.chunks_exact(context_stride).take(rows).enumerate() {
                // SAFETY: the caller has these columns of this sequence's rows to itself.
                let output = unsafe { output.row(tokens.start + first + row, &columns) };
                let share = totals[row].recip();
                output.iter_mut().zip(context).for_each(|(output, sum)| *output = sum * share);
            }
        }
    }
}

/// A tile's worth of rows times every panel, into rows of the layout's padded length.
fn multiply(
    set: InstructionSet,
    rows: usize,
    (left, left_stride): (&[f32], usize),
    layout: PanelLayout,
    packed: &[f32],
    output: &mut [f32],
) {
    for panel in layout.panels() {
        Tile {
            rows,
            width: panel.width,
            left,
            left_stride,
            panel: &packed[panel.values],
            output: &mut output[panel.columns.start..],
            output_stride: layout.padded_columns(),
            upcoming: &[],
        }
        .multiply(set);
    }
}

/// A softmax but for its division, which is cheaper after the product with the values.
struct Exponentiate<'a> {
    /// One query's scores, in whole vectors.
    scores: &'a mut [f32],
    /// How many of the scores are real.
    keys: usize,
    scale: f32,
}

impl SimdOp for Exponentiate<'_> {
    /// The total of the weights that replace the scores.
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let ops = isa.f32();
        let lowest = ops.splat(f32::NEG_INFINITY);
        let last = &mut self.scores[(self.keys - 1) / ops.len() * ops.len()..];
        let real = ops.first_n_mask((self.keys - 1) % ops.len() + 1);
        ops.store(ops.select(ops.load(last), lowest, real), last);

        let mut best = lowest;
        for scores in self.scores.chunks_exact(ops.len()) {
            best = ops.max(best, ops.load(scores));
        }
        let best = ops.splat(reduce(best, |a, b| if a > b { a } else { b }));

        let (scale, floor) = (ops.splat(self.scale), ops.splat(NEGLIGIBLE_SCORE));
        let mut total = ops.zero();
        for scores in self.scores.chunks_exact_mut(ops.len()) {
            let score = ops.mul(ops.sub(ops.load(scores), best), scale);
            let negligible = ops.lt(score, floor);
            let weight = Exp::apply(isa, ops.select(floor, score, negligible));
            let weight = ops.select(ops.zero(), weight, negligible);
            total = ops.add(total, weight);
            ops.store(weight, scores);
        }
        reduce(total, |a, b| a + b)
    }
}

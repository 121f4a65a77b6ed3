//! What both kernels read and write.

use std::ops::Range;
use std::sync::Arc;

use diptych_ops::{AttentionSpec, TokenBatch};
use pulp::Simd;

use super::disentangled::ProjectedPositions;
use super::positions::{ByOffset, Order, PositionCache};
use super::rotary::Rotations;
use crate::buffer::{BufferPool, Scratch};
use crate::kernels::shared_output::SharedOutput;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// A task has at least this many scores, so that handing it out costs little.
pub(super) const MIN_TASK_SCORES: usize = 4096;

/// Attention over `qkv`, which is `[T, 3 × width]`.
pub(crate) struct Attention<'a> {
    pub set: InstructionSet,
    pub qkv: &'a [f32],
    pub width: usize,
    pub spec: &'a AttentionSpec,
    /// The table of the spec's relative bias, if it has one.
    pub biases: &'a [f32],
    /// The projections of the spec's disentangled positions, if it has them.
    pub projected: Option<&'a ProjectedPositions>,
    pub tables: &'a PositionCache,
    /// For buffers as large as a tensor.
    pub tensors: &'a BufferPool,
    /// For a task's small buffers.
    pub scratch: &'a Scratch,
}

impl Attention<'_> {
    pub(super) fn head_width(&self) -> usize {
        self.width / self.spec.heads
    }

    pub(super) fn scale(&self) -> f32 {
        self.spec.scale.unwrap_or((self.head_width() as f32).sqrt().recip())
    }

    /// Each head's relative biases, if the spec has them.
    pub(super) fn biases(&self, length: usize, order: Order) -> Option<Arc<Vec<ByOffset<f32>>>> {
        let bias = self.spec.relative_bias.as_ref()?;
        Some(self.tables.biases(bias, self.biases, length, order))
    }
}

/// One of the three parts of a row of `qkv`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Query,
    Key,
    Value,
}

/// One sequence of the batch. Its methods count tokens from its own start.
pub(super) struct Sequence<'a> {
    attention: &'a Attention<'a>,
    first_token: usize,
    positions: &'a [i32],
    rotations: Option<Arc<Rotations>>,
    /// The greatest distance at which a query sees a key.
    pub radius: usize,
    output: &'a SharedOutput<'a>,
}

impl<'a> Sequence<'a> {
    pub fn new(
        attention: &'a Attention,
        batch: &'a TokenBatch,
        index: usize,
        output: &'a SharedOutput<'a>,
    ) -> Self {
        let (spec, tokens) = (attention.spec, batch.sequence(index));
        let positions = &batch.positions()[tokens.clone()];
        let rotations = |rotary| {
            let last = positions.iter().copied().fold(0, i32::max) as usize;
            attention.tables.rotations(rotary, attention.head_width(), last + 1)
        };
        Self {
            attention,
            first_token: tokens.start,
            positions,
            rotations: spec.rotary.map(rotations),
            radius: spec.window.map_or(tokens.len(), |radius| radius.min(tokens.len())),
            output,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// The keys that any of `queries` sees.
    #[inline(always)]
    pub fn keys_seen_by(&self, queries: Range<usize>) -> Range<usize> {
        queries.start.saturating_sub(self.radius)..self.len().min(queries.end + self.radius)
    }

    /// `qkv` from the first token's values of this part and head on.
    #[inline(always)]
    pub fn rows(&self, part: Part, head: usize) -> &'a [f32] {
        let Attention { qkv, width, .. } = *self.attention;
        &qkv[(3 * self.first_token + part as usize) * width + head * self.attention.head_width()..]
    }

    /// Copies one head of `tokens` into consecutive rows of `output`, turned if it has rotary positions.
    #[inline(always)]
    pub fn gather<S: Simd>(
        &self,
        simd: S,
        (part, head): (Part, usize),
        tokens: Range<usize>,
        output: &mut [f32],
    ) {
        let (stride, head_width) = (3 * self.attention.width, self.attention.head_width());
        let rotations = self.rotations.as_deref().filter(|_| part != Part::Value);
        let rows = self.rows(part, head);
        for (token, output) in tokens.zip(output.chunks_exact_mut(head_width)) {
            let values = &rows[token * stride..][..head_width];
            if let Some(rotations) = rotations {
                rotations.apply(simd, self.positions[token] as usize, values, output);
                continue;
            }
            for (values, output) in values.chunks(S::F32_LANES).zip(output.chunks_mut(S::F32_LANES))
            {
                Vector::load(simd, values).store(output);
            }
        }
    }

    /// These columns of a token's row of the output.
    ///
    /// # Safety
    ///
    /// While the slice lives, no other slice may cover any of the same values.
    #[inline(always)]
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn output(&self, token: usize, columns: &Range<usize>) -> &mut [f32] {
        // SAFETY: the caller makes the same promise.
        unsafe { self.output.row(self.first_token + token, columns) }
    }
}

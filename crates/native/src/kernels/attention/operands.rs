//! What both kernels read and write.

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::sync::Arc;

use diptych_ops::{AttentionSpec, TokenBatch};
use pulp::Simd;

use super::disentangled::ProjectedPositions;
use super::positions::{ByOffset, PositionCache};
use super::rotary::Rotations;
use super::transpose::Transpose;
use crate::buffer::{BufferPool, Scratch};
use crate::kernels::Products;
use crate::kernels::shared_output::SharedOutput;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// A task has at least this many scores, so that handing it out costs little.
pub(super) const MIN_TASK_SCORES: usize = 4096;

/// Attention over `qkv`, which is `[T, 3 × width]` and holds some or all of the heads.
#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    pub set: InstructionSet,
    pub products: Products,
    pub qkv: &'a [f32],
    pub width: usize,
    pub head_width: usize,
    /// The number among all the heads of the first in `qkv`, from which the kernels count.
    pub first_head: usize,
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
    pub(super) fn heads(&self) -> usize {
        self.width / self.head_width
    }

    /// The two factors whose product turns `q·k` into a score in base 2.
    ///
    /// In f32 the softmax applies it after it has subtracted the greatest score, which is more exact.
    /// Narrow queries are rounded anyway, and take it beforehand.
    pub(super) fn scales(&self, is_narrow: bool) -> Scales {
        let scale = self.spec.scale.unwrap_or((self.head_width as f32).sqrt().recip()) * LOG2_E;
        match is_narrow {
            true => Scales { queries: scale, softmax: 1.0 },
            false => Scales { queries: 1.0, softmax: scale },
        }
    }

    /// Each head's relative biases, if the spec has them.
    pub(super) fn biases(&self, length: usize) -> Option<Arc<Vec<ByOffset<f32>>>> {
        let bias = self.spec.relative_bias.as_ref()?;
        Some(self.tables.biases(bias, self.biases, length))
    }
}

/// The factor on the queries, and the one on their scores.
#[derive(Clone, Copy)]
pub(super) struct Scales {
    pub queries: f32,
    pub softmax: f32,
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
            attention.tables.rotations(rotary, attention.head_width, last + 1)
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
        &qkv[(3 * self.first_token + part as usize) * width + head * self.attention.head_width..]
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
        let (stride, head_width) = (3 * self.attention.width, self.attention.head_width);
        let rotations = self.rotations.as_deref().filter(|_| part != Part::Value);
        let rows = self.rows(part, head);
        for (token, output) in tokens.zip(output.chunks_mut(head_width)) {
            let values = &rows[token * stride..][..head_width];
            if let Some(rotations) = rotations {
                rotations.apply(simd, self.positions[token] as usize, values, output);
                continue;
            }
            copy_scaled(simd, values, None, output);
        }
    }

    /// One head of `tokens` and the distance between its rows: in `qkv`, or in `room` if they have to be turned.
    #[inline(always)]
    pub fn turned<'r, S: Simd>(
        &'r self,
        simd: S,
        (part, head): (Part, usize),
        tokens: Range<usize>,
        room: &'r mut [f32],
    ) -> (&'r [f32], usize) {
        if self.rotations.is_none() {
            let stride = 3 * self.attention.width;
            return (&self.rows(part, head)[tokens.start * stride..], stride);
        }
        self.gather(simd, (part, head), tokens, room);
        (room, self.attention.head_width)
    }

    /// Fills `output` with the queries of `tokens` times `factor`, one in each lane of whole vectors.
    #[inline(always)]
    pub fn transpose_queries<S: Simd>(
        &self,
        simd: S,
        head: usize,
        tokens: Range<usize>,
        factor: f32,
        room: &mut [f32],
        output: &mut [f32],
    ) {
        let (rows, columns) = (tokens.len(), self.attention.head_width);
        let (source, stride) = self.turned(simd, (Part::Query, head), tokens, room);
        let output_width = rows.next_multiple_of(S::F32_LANES);
        let transpose = Transpose { source, stride, rows, columns, factor, output, output_width };
        self.attention.set.run(transpose);
    }

    /// Writes one head of the output of `tokens`: rows of `sums` that start `stride` apart, over their totals.
    ///
    /// # Safety
    ///
    /// Nothing else may use that part of the output meanwhile.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(
        &self,
        simd: S,
        head: usize,
        tokens: Range<usize>,
        (sums, stride): (&[f32], usize),
        totals: &[f32],
    ) {
        let depth = self.attention.head_width;
        let first = (self.attention.first_head + head) * depth;
        let columns = first..first + depth;
        for ((token, sums), total) in tokens.zip(sums.chunks(stride)).zip(totals) {
            // SAFETY: the caller makes the same promise.
            let output = unsafe { self.output.row(self.first_token + token, &columns) };
            copy_scaled(simd, &sums[..depth], Some(total.recip()), output);
        }
    }
}

/// Copies a head's few vectors, for which a call to `memcpy` would be slow.
#[inline(always)]
fn copy_scaled<S: Simd>(simd: S, values: &[f32], factor: Option<f32>, output: &mut [f32]) {
    let mut first = 0;
    while first < values.len() {
        let vector = Vector::load(simd, &values[first..]);
        let vector = if let Some(factor) = factor { vector * factor } else { vector };
        vector.store(&mut output[first..values.len()]);
        first += S::F32_LANES;
    }
}

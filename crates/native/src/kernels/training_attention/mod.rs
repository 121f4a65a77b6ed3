//! Attention for training, forward and backward, which stores no matrix of scores.
//!
//! T = tokens, A = heads, D = a head's width. One thread takes one head of one sequence, and goes
//! through its scores a block at a time. A block has a row for each key and a lane for each query,
//! so a softmax needs no sum across lanes. The forward pass rescales its sums as greater scores turn
//! up, and the backward pass computes the scores again, as FlashAttention does.

mod backward;
mod forward;
mod head;
mod packing;
mod positions;
mod product;
mod scores;
mod shares;
mod words;

use std::ops::Range;

use self::backward::Backward;
use self::forward::Forward;
use self::head::Head;
pub(crate) use self::head::{AttentionDropout, PositionTables, TrainingAttention};
use self::packing::{SharedFloats, Sizes};
use self::product::Upcoming;
use self::shares::Shares;
use super::floats::{Floats, FloatsMut};
use super::pairs::PairSet;
use super::shared_output::SharedOutput;
use super::tasks;

/// Enough for threads to finish together, and few enough that most heads are fetched ahead within a task.
const TASKS_PER_THREAD: usize = 12;

/// What is done with a head, given the one that its thread takes next, if that is known, and scratch.
type Work<'a> = dyn Fn(Head<'_>, Option<Head<'_>>, &mut [f32]) + Sync + 'a;

impl TrainingAttention<'_> {
    /// Overwrites `output`, which is `[T, A, D]`, and `saved`, the `[A, T]` log-sum-exps of the scores.
    pub fn forward(&self, output: FloatsMut<'_>, saved: &mut [f32]) {
        let output = &SharedFloats::new(output, self.width());
        let saved = &SharedOutput::new(saved, self.tokens().max(1));
        self.for_each_head(forward::scratch_len, &|head, next, scratch| {
            let upcoming = Upcoming::new(next, [(self.qkv.into(), 3), (output.into(), 1)]);
            // SAFETY: no other call has this head of these tokens.
            let saved = unsafe { saved.row(head.index, head.tokens) };
            let pass = Forward { head, output: *output, saved, scratch, upcoming };
            match self.bf16_pairs() {
                Some(words) => words.run(forward::In(words, pass)),
                None => self.set.run(forward::In(self.set, pass)),
            }
        });
    }

    /// Overwrites the gradients, given what [`Self::forward`] wrote and the gradient of its output.
    ///
    /// `learned` has those of the bias, of Kr and of Qr, where the attention has them.
    pub fn backward(
        &self,
        output: Floats<'_>,
        saved: &[f32],
        upstream: Floats<'_>,
        qkv_gradient: FloatsMut<'_>,
        learned: [Option<&mut [f32]>; 3],
    ) {
        let (gradient, tokens) = (&SharedFloats::new(qkv_gradient, self.width()), self.tokens());
        let [of_bias, of_keys, of_queries] = learned;
        let mut shares = [
            of_bias.map(|gradient| Shares::of_bias(self, gradient)),
            of_keys.map(|gradient| Shares::of_table(self, gradient)),
            of_queries.map(|gradient| Shares::of_table(self, gradient)),
        ];
        let shared = shares.each_mut().map(|shares| shares.as_mut().map(Shares::shared));
        self.for_each_head(backward::scratch_len, &|head, next, scratch| {
            let matrices = [
                (self.qkv.into(), 3),
                (upstream.into(), 1),
                (output.into(), 1),
                (gradient.into(), 3),
            ];
            // SAFETY: no other call has this head of these tokens.
            let [bias_gradient, table_gradients @ ..] =
                shared.each_ref().map(|all| all.as_ref().map(|all| unsafe { all.of(head) }));
            let pass = Backward {
                head,
                output,
                saved: &saved[head.index * tokens..][head.tokens.clone()],
                upstream,
                gradient: *gradient,
                bias_gradient,
                table_gradients,
                scratch,
                upcoming: Upcoming::new(next, matrices),
            };
            match self.bf16_pairs() {
                Some(words) => words.run(backward::In(words, pass)),
                None => self.set.run(backward::In(self.set, pass)),
            }
        });
        shares.into_iter().flatten().for_each(Shares::add_up);
    }

    fn bf16_pairs(&self) -> Option<PairSet> {
        PairSet::of(self.set).filter(|_| matches!(self.qkv, Floats::Bf16(_)))
    }

    /// Calls `work` once with each head of each sequence, in parallel.
    fn for_each_head(&self, scratch_len: fn(Sizes) -> usize, work: &Work<'_>) {
        let end = self
            .sequences
            .iter()
            .try_fold(0, |end, next| (next.start == end && next.end >= end).then_some(next.end));
        assert_eq!(end, Some(self.tokens()), "sequences must tile the tokens");
        let longest = self.sequences.iter().map(Range::len).max().unwrap_or(0);
        let word_values = if self.bf16_pairs().is_some() { 2 } else { 1 };
        let sizes = Sizes::new(self.set.lanes(), word_values, longest, self.head_width);
        let scratch_len = scratch_len(sizes);

        let head = |number: usize| {
            let tokens = &self.sequences[number / self.heads];
            (!tokens.is_empty()).then_some(Head {
                attention: self,
                tokens,
                index: number % self.heads,
            })
        };
        let count = self.sequences.len() * self.heads;
        let per_task = count.div_ceil(TASKS_PER_THREAD * rayon::current_num_threads()).max(1);
        tasks::for_each((0..count).step_by(per_task), |first| {
            let mut scratch = self.scratch.local().take(scratch_len);
            let mut heads = (first..count.min(first + per_task)).filter_map(head).peekable();
            while let Some(head) = heads.next() {
                work(head, heads.peek().copied(), &mut scratch);
            }
        });
    }
}

//! Cuts a batch for inference into launches, with few shapes if each must be compiled.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use diptych_ops::TokenBatch;

use crate::fixed_shapes::{AcceleratorSizes, FixedShapes};
use crate::packing::LONGEST_SHORT_ROW;
use crate::{AttentionTest, Executor, PackedShape, Packing, Program, Rows};

/// With this set to 1, a compiled engine on the CPU runs inference as an accelerator does, so that tests reach that code.
const AS_ACCELERATOR: &str = "DIPTYCH_INFER_AS_ACCELERATOR";

/// A launch of this many tokens keeps a CPU's matrix products efficient and its buffers small.
const CPU_TOKENS: usize = 2048;
/// An accelerator's launch for what is left of a batch. It is a whole number of rows of 128 or 384 tokens.
const TAIL_TOKENS: usize = 8448;
/// An accelerator's full launch, which is large enough to keep it busy, holds this many tails.
const TAILS_IN_FULL_LAUNCH: usize = 4;
/// An accelerator's launch for a few texts, whose caller is waiting.
const SMALL_TOKENS: usize = 1024;
/// A batch that needs more small launches than this is done sooner in a tail.
const MOST_SMALL_LAUNCHES: usize = 3;
/// The lengths of an accelerator's short rows, unless another is expected.
const ACCELERATOR_ROWS: [usize; 3] = [128, 512, LONGEST_SHORT_ROW];

/// The length of short rows where attention is fused. Eight make a tail, which an H100's 132 processors share evenly.
const FUSED_ROW: usize = TAIL_TOKENS / 8;

/// How an executor likes its launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Exact,
    Cpu,
    /// A batch's launches do not depend on the batches before it, so batches may run in any order.
    Accelerator,
}

/// Chooses the shapes of a device's launches.
#[derive(Debug)]
pub(crate) struct Planner {
    style: Style,
    /// The length of short rows that is expected. On a CPU it grows to the longest so far.
    row_length: AtomicUsize,
    fused_attention: Option<AttentionTest>,
    /// Whether the model's attention is all fused, so that longer rows cost nothing and leave less padding.
    takes_longest_rows: OnceLock<bool>,
    fixed: OnceLock<FixedShapes>,
}

impl Planner {
    pub fn new(executor: &dyn Executor) -> Self {
        let is_accelerator = executor.is_accelerator()
            || std::env::var_os(AS_ACCELERATOR).is_some_and(|value| value == "1");
        let style = match (executor.takes_any_shape(), is_accelerator) {
            (true, _) => Style::Exact,
            (false, false) => Style::Cpu,
            (false, true) => Style::Accelerator,
        };
        let (row_length, takes_longest_rows, fixed) = Default::default();
        let fused_attention = executor.attention_within_sequences();
        Self { style, row_length, fused_attention, takes_longest_rows, fixed }
    }

    /// Learns from a program of the model's first pass whether its attention is fused.
    pub fn inspect(&self, trace: impl FnOnce() -> Arc<Program>) {
        self.takes_longest_rows
            .get_or_init(|| self.fused_attention.is_some_and(|test| trace().has_only(test)));
    }

    pub fn is_for_accelerator(&self) -> bool {
        self.style == Style::Accelerator
    }

    /// Whether each launch has a shape of its own, which is not compiled.
    pub fn is_exact(&self) -> bool {
        self.style == Style::Exact
    }

    /// Keeps to a few shapes from now on, and gives batches that use them all. Only the first call chooses them.
    pub fn fix_shapes(&self, pass_tokens: usize, max_length: usize) -> Vec<Vec<usize>> {
        let max_length = max_length.max(1);
        let fixed = match self.style {
            Style::Exact => return vec![vec![1]],
            Style::Cpu => FixedShapes::for_cpu(pass_tokens, max_length),
            Style::Accelerator => {
                let is_fused = self.takes_longest_rows.get() == Some(&true);
                let sizes = AcceleratorSizes {
                    narrow_tokens: SMALL_TOKENS,
                    wide_tokens: TAIL_TOKENS,
                    most_narrow_launches: MOST_SMALL_LAUNCHES,
                    fused_row: is_fused.then_some(FUSED_ROW),
                };
                FixedShapes::for_accelerator(pass_tokens, max_length, sizes)
            }
        };
        self.fixed.get_or_init(|| fixed).example_batches()
    }

    /// The shapes that [`Self::fix_shapes`] chose, if it was called.
    pub fn fixed_shapes(&self) -> impl Iterator<Item = PackedShape> + '_ {
        self.fixed.get().into_iter().flat_map(FixedShapes::shapes)
    }

    pub fn row_length(&self) -> usize {
        self.row_length.load(Relaxed)
    }

    /// Plans later batches for sequences of up to this many tokens.
    pub fn expect_length(&self, tokens: usize) {
        self.row_length.fetch_max(needed_length(tokens, tokens), Relaxed);
    }

    /// The launches that together hold each sequence of `batch` once.
    pub fn launches<'b>(&self, batch: &'b TokenBatch) -> Vec<Packing<'b>> {
        if self.style == Style::Exact {
            return Packing::exact_parts(batch, 1, CPU_TOKENS);
        }
        if let Some(launches) = self.fixed.get().and_then(|fixed| fixed.launches(batch)) {
            return launches;
        }
        // Attention's cost grows with the row, so a long sequence shares a launch only with its like.
        let length_of = |&sequence: &usize| batch.sequence(sequence).len();
        let mut by_room = BTreeMap::<usize, Vec<usize>>::new();
        for sequence in 0..batch.sequence_count() {
            by_room.entry(Rows::room_for(length_of(&sequence))).or_default().push(sequence);
        }
        let mut launches = Vec::new();
        for (room, sequences) in by_room {
            let lengths = sequences.iter().map(length_of);
            let row_length = match room > LONGEST_SHORT_ROW {
                true => room,
                false => self.short_row_length(lengths.clone().max().unwrap_or(0), lengths.sum()),
            };
            let (rows, mut first) = (Rows::of(batch, sequences, row_length, 1), 0);
            let heights = match self.style {
                Style::Accelerator => accelerator_heights(rows.count(), row_length),
                Style::Cpu | Style::Exact => cpu_heights(rows.count(), row_length),
            };
            for height in heights {
                launches.push(rows.launch(first..first + height));
                first += height;
            }
        }
        launches
    }

    fn short_row_length(&self, longest: usize, token_count: usize) -> usize {
        if self.takes_longest_rows.get() == Some(&true) {
            return FUSED_ROW;
        } else if self.style == Style::Accelerator {
            let mut lengths = [self.row_length()].into_iter().chain(ACCELERATOR_ROWS);
            return lengths.find(|&length| length >= longest.max(1)).expect("the row is short");
        }
        let needed = needed_length(longest, token_count);
        let longest_row = self.row_length.fetch_max(needed, Relaxed).max(needed);
        // Longer rows cost a few percent more attention, which beats compiling another shape.
        if token_count >= longest_row { longest_row } else { needed }
    }
}

fn needed_length(longest: usize, token_count: usize) -> usize {
    match longest {
        0..=32 if token_count <= 32 => 32,
        longest => longest.next_multiple_of(128).min(LONGEST_SHORT_ROW),
    }
}

/// The rows of each launch. A CPU pays in full for padding, so the last launch is the nearest power of two.
fn cpu_heights(rows: usize, row_length: usize) -> Vec<usize> {
    let most = 1 << (CPU_TOKENS / row_length).max(1).ilog2();
    (0..rows).step_by(most).map(|first| (rows - first).next_power_of_two().min(most)).collect()
}

/// The rows of each launch. A shape takes seconds to compile, so a long job has only full launches and tails.
fn accelerator_heights(rows: usize, row_length: usize) -> Vec<usize> {
    let [small, tail] = [SMALL_TOKENS, TAIL_TOKENS].map(|tokens| (tokens / row_length).max(1));
    if rows <= MOST_SMALL_LAUNCHES * small {
        return vec![small; rows.div_ceil(small)];
    }
    let tails = rows.div_ceil(tail);
    // Without a fused kernel, the scores of long rows would fill a small card.
    if row_length > FUSED_ROW {
        return vec![tail; tails];
    }
    let full = repeat_n(TAILS_IN_FULL_LAUNCH * tail, tails / TAILS_IN_FULL_LAUNCH);
    full.chain(repeat_n(tail, tails % TAILS_IN_FULL_LAUNCH)).collect()
}

//! Packs an update's examples into rows, and splits the rows over launches and replicas.

use diptych_encoder::tokens;
use diptych_graph::{Array, PackedShape, RandomKey, Rows};
use diptych_ops::TokenBatch;

use super::example::Example;
use super::program::{Phase, Step};
use crate::Error;

/// A CPU is as fast on this many tokens as on more, so a larger batch is accumulated in parts.
/// That bounds the working memory, and the number of shapes to compile.
const CPU_LAUNCH_TOKENS: usize = 1280;

/// A program to run, and its inputs on each of this worker's devices.
pub(super) struct Launch {
    pub phase: Phase,
    pub inputs: Vec<Vec<Array>>,
}

impl Step<'_> {
    /// The launches of the update that follows `done` others, on the mean loss over all the batches.
    pub fn update_launches(
        &self,
        batches: &[&[Example]],
        done: u64,
        learning_rate: f64,
        is_accelerator: bool,
    ) -> Result<Vec<Launch>, Error> {
        // An adversarial perturbation follows the gradient of its whole batch.
        let keeps_batch_whole = is_accelerator
            || self.head.objective.needs_whole_batch()
            || self.model.options.adversarial.is_some();
        let cpu_rows = (CPU_LAUNCH_TOKENS / self.head.row_length()).max(1);
        let most_rows = if keeps_batch_whole { usize::MAX } else { cpu_rows };
        let mut launches = self.split(batches, done, most_rows, Phase::Accumulate)?;
        if let [Launch { phase: Phase::Accumulate(shape), .. }] = launches[..] {
            launches[0].phase = Phase::Update(shape);
        } else {
            let inputs = vec![Vec::new(); self.replicas.per_worker];
            launches.push(Launch { phase: Phase::Apply, inputs });
        }
        let optimizer_input = self.model.optimizer().input(done + 1, learning_rate);
        let last = launches.last_mut().expect("an update has a launch");
        last.inputs.iter_mut().for_each(|inputs| inputs.push(optimizer_input.clone()));
        Ok(launches)
    }

    /// The launch that gives a batch's gradients after `done` updates, on one device.
    pub fn gradient_launch(&self, batch: &[Example], done: u64) -> Result<Launch, Error> {
        Ok(self.on_one_device().split(&[batch], done, usize::MAX, Phase::Gradients)?.remove(0))
    }

    /// Gives each replica up to `most_rows` in a launch. Where rows run out it gets padding, which
    /// adds nothing to the sums.
    fn split(
        &self,
        batches: &[&[Example]],
        done: u64,
        most_rows: usize,
        phase: fn(PackedShape) -> Phase,
    ) -> Result<Vec<Launch>, Error> {
        let Self { model, head, replicas, .. } = *self;
        let smallest = batches.iter().map(|batch| batch.len()).min().unwrap_or(0);
        Error::unless(smallest > 0, "the batch size", 0, "1 or more")?;
        head.check_split(replicas, batches.len())?;
        let tokens = batches.iter().map(|examples| self.checked_tokens(examples));
        let tokens = tokens.collect::<Result<Vec<_>, _>>()?;
        let examples = batches.iter().copied().flatten();
        let terms: usize = examples.map(|example| head.objective.term_count(example)).sum();
        let (row_length, total) = (head.row_length(), replicas.total());
        let mut launches = Vec::new();
        for (examples, tokens) in batches.iter().zip(&tokens) {
            let rows = Rows::in_groups(tokens, row_length, head.sequences);
            for first in (0..rows.count()).step_by(most_rows.saturating_mul(total)) {
                let count = padded_rows((rows.count() - first).div_ceil(total)).min(most_rows);
                let inputs = Vec::from_iter(replicas.own().map(|replica| {
                    let start = first + replica * count;
                    let pass = (done << 32) | (launches.len() * total + replica) as u64;
                    let packing = rows.launch(start..start + count);
                    let labels = head.packed_labels(examples, &packing, 1.0 / terms.max(1) as f32);
                    let key = RandomKey::value(model.options.seed, pass);
                    [vec![packing.input(), key], labels].concat()
                }));
                let phase = phase(PackedShape { rows: count, row_length });
                launches.push(Launch { phase, inputs });
            }
        }
        Ok(launches)
    }

    fn checked_tokens(&self, examples: &[Example]) -> Result<TokenBatch, Error> {
        let (mut batch, spec) = (TokenBatch::default(), &self.model.backbone.spec);
        for (index, example) in examples.iter().enumerate() {
            let checked = self.head.check_example(spec, example);
            checked.map_err(|problem| Error::InvalidExample { index, problem })?;
            for (word_ids, type_ids) in example.sequences() {
                tokens::push_row(spec, &mut batch, word_ids, type_ids);
            }
        }
        Ok(batch)
    }
}

/// Rounds a batch's rows up, so that a job compiles few shapes. The choice depends on the batch
/// alone, so that a resumed job rounds its sums as an unbroken one does.
fn padded_rows(rows: usize) -> usize {
    if rows <= 8 { rows } else { rows.next_multiple_of(((1 << rows.ilog2()) / 8).max(2)) }
}

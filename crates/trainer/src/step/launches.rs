//! Deals an update's examples out to launches, and each launch's rows to the replicas.

use diptych_graph::{Array, PackedShape, RandomKey, Replicas, Rows};

use super::program::{Phase, Recipe};
use super::{Adversarial, Example};
use crate::Error;

/// A CPU is as fast on this many tokens as on more, so a larger batch is accumulated in parts.
/// That bounds the working memory, and the number of shapes to compile.
const CPU_LAUNCH_TOKENS: usize = 1280;

/// A program to run, and its inputs on each of this worker's devices.
pub(super) struct Launch {
    pub phase: Phase,
    pub inputs: Vec<Vec<Array>>,
}

pub(super) struct Dealer<'a> {
    pub recipe: Recipe<'a>,
    pub replicas: Replicas,
    pub is_accelerator: bool,
    /// The updates that are done.
    pub updates: u64,
}

impl Dealer<'_> {
    /// The launches of one update on the mean loss over all the batches.
    pub fn update(&self, batches: &[&[Example]], learning_rate: f64) -> Result<Vec<Launch>, Error> {
        let settings = self.recipe.settings;
        // An adversarial move needs its whole batch's gradient.
        let most_rows = if self.is_accelerator || settings.adversarial != Adversarial::Off {
            usize::MAX
        } else {
            (CPU_LAUNCH_TOKENS / self.recipe.head().row_length()).max(1)
        };
        let mut launches = self.deal(batches, most_rows, self.replicas, Phase::Accumulate)?;
        match launches[..] {
            [Launch { phase: Phase::Accumulate(shape), .. }] => {
                launches[0].phase = Phase::Update(shape)
            }
            _ => launches.push(Launch {
                phase: Phase::Apply,
                inputs: vec![Vec::new(); self.replicas.per_worker],
            }),
        }
        let optimizer_input = settings.optimizer.input(self.updates + 1, learning_rate);
        let last = launches.last_mut().expect("an update has a launch");
        last.inputs.iter_mut().for_each(|inputs| inputs.push(optimizer_input.clone()));
        Ok(launches)
    }

    /// The launch that gives a batch's gradients, on one device.
    pub fn inspection(&self, batch: &[Example]) -> Result<Launch, Error> {
        Ok(self.deal(&[batch], usize::MAX, Replicas::local(1), Phase::Inspect)?.remove(0))
    }

    /// Each replica takes up to `most_rows` in a launch. Where rows run out it gets padding, which
    /// adds nothing to the sums.
    fn deal(
        &self,
        batches: &[&[Example]],
        most_rows: usize,
        replicas: Replicas,
        phase: fn(PackedShape) -> Phase,
    ) -> Result<Vec<Launch>, Error> {
        let (Recipe { assembly, settings, .. }, head) = (self.recipe, self.recipe.head());
        let smallest = batches.iter().map(|batch| batch.len()).min().unwrap_or(0);
        Error::unless(smallest > 0, "the batch size", 0, "1 or more")?;
        let tokens =
            batches.iter().map(|examples| assembly.checked_tokens(self.recipe.head, examples));
        let tokens = tokens.collect::<Result<Vec<_>, _>>()?;
        let terms: usize = batches
            .iter()
            .copied()
            .flatten()
            .map(|example| head.objective.term_count(example))
            .sum();
        let (row_length, total) = (head.row_length(), replicas.total());
        let mut launches = Vec::new();
        for (examples, tokens) in batches.iter().zip(&tokens) {
            let rows = Rows::in_groups(tokens, row_length, head.sequences);
            for first in (0..rows.count()).step_by(most_rows.saturating_mul(total)) {
                let count = padded_rows((rows.count() - first).div_ceil(total)).min(most_rows);
                let inputs = replicas.own().map(|replica| {
                    let start = first + replica * count;
                    let pass = (self.updates << 32) | (launches.len() * total + replica) as u64;
                    let key = RandomKey::value(settings.seed, pass);
                    // In the order in which a recipe's pass declares them.
                    let packing = rows.launch(start..start + count);
                    let labels = head.packed_labels(examples, &packing, 1.0 / terms.max(1) as f32);
                    [vec![packing.input(), key], labels].concat()
                });
                let inputs = inputs.collect();
                launches
                    .push(Launch { phase: phase(PackedShape { rows: count, row_length }), inputs });
            }
        }
        Ok(launches)
    }
}

/// Rounds a batch's rows up, so that a job compiles few shapes. The choice depends on the batch
/// alone, so that a resumed job rounds its sums as an unbroken one does.
fn padded_rows(rows: usize) -> usize {
    if rows <= 8 { rows } else { rows.next_multiple_of(((1 << rows.ilog2()) / 8).max(2)) }
}

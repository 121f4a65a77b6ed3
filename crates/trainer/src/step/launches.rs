//! Splits an update's examples over launches and replicas, and makes each launch's inputs.

use diptych_encoder::tokens;
use diptych_graph::{Array, Coordinates, Origin, PackedShape, Packing, Place, RandomKey, Rows};
use diptych_ops::TokenBatch;

use super::example::Example;
use super::program::{Batching, Phase, Step};
use crate::Error;

/// A CPU is as fast on this many tokens as on more, so a larger batch is accumulated in parts.
/// That bounds the working memory, and the number of shapes to compile.
///
/// The dropout masks of a job that keys them by launch depend on this number.
const PADDED_LAUNCH_TOKENS: usize = 1280;

/// The most tokens, on average, in a batch's launches if they have no padding. It changes only the rounding of sums.
const EXACT_LAUNCH_TOKENS: usize = 2048;

/// The tokens in a launch that computes a dev loss on an accelerator.
const ACCELERATOR_DEV_TOKENS: usize = 8192;

/// A comparison in several launches takes a second forward pass, so its batch stays whole up to this product of tokens,
/// width and layers. That is 4,096 tokens of BERT-base, whose activations take about 2 GB.
const COMPARED_VALUES: usize = 4096 * 768 * 12;
/// How many times as much an accelerator takes.
const ACCELERATOR_FACTOR: usize = 4;

/// A program to run, and its inputs on each of this worker's devices.
#[derive(Clone)]
pub(super) struct Launch {
    pub phase: Phase,
    pub inputs: Vec<Vec<Array>>,
    /// Where the sequences lie on each of those devices.
    pub places: Vec<Vec<Place>>,
}

impl Launch {
    /// A launch that reads no sequences.
    pub fn new(phase: Phase, inputs: Vec<Vec<Array>>) -> Self {
        Self { phase, inputs, places: Vec::new() }
    }

    /// The same sequences, with the same dropout masks, in another `phase`.
    fn in_phase(&self, phase: fn(PackedShape) -> Phase) -> Self {
        Self { phase: phase(self.phase.shape().expect("the launch reads a batch")), ..self.clone() }
    }
}

impl Step<'_> {
    /// The launches of the update that follows `done` others, on the mean loss over all the batches.
    ///
    /// If the first embeds, they are the [cached form](super::cached) of a comparison, and some still lack an input.
    pub fn update_launches(
        &self,
        batches: &[&[Example]],
        done: u64,
        learning_rate: f64,
    ) -> Result<Vec<Launch>, Error> {
        // An adversarial perturbation follows the gradient of its whole batch.
        let keeps_batch_whole =
            self.head.objective.needs_whole_batch() || self.model.options.adversarial.is_some();
        let mut launches = self.split(batches, done, keeps_batch_whole, Phase::Accumulate)?;
        if self.head.objective.comparison().is_some() && launches.len() > 1 {
            let parts = |phase| launches.iter().map(move |launch| launch.in_phase(phase));
            let compare = self.comparison_launch(batches[0]);
            launches = parts(Phase::Embed).chain([compare]).chain(parts(Phase::Backward)).collect();
        }
        // With exact shapes, the optimizer's program stays apart so that it is prepared only once.
        if let [Launch { phase: Phase::Accumulate(shape), .. }] = launches[..]
            && !shape.is_exact
        {
            launches[0].phase = Phase::Update(shape);
        } else {
            let inputs = vec![Vec::new(); self.replicas.per_worker];
            launches.push(Launch::new(Phase::Apply, inputs));
        }
        let optimizer_input = self.model.optimizer().input(done + 1, learning_rate);
        let last = launches.last_mut().expect("an update has a launch");
        last.inputs.iter_mut().for_each(|inputs| inputs.push(optimizer_input.clone()));
        Ok(launches)
    }

    /// The launch that gives a batch's gradients after `done` updates, on one device.
    pub fn gradient_launch(&self, batch: &[Example], done: u64) -> Result<Launch, Error> {
        Ok(self.on_one_device().split(&[batch], done, true, Phase::Gradients)?.remove(0))
    }

    /// The launches whose outputs add up to a batch's mean loss, or which embed it and then compare it.
    pub fn loss_launches(&self, batch: &[Example]) -> Result<Vec<Launch>, Error> {
        if self.head.objective.comparison().is_none() {
            return self.split(&[batch], 0, self.head.objective.needs_whole_batch(), Phase::Loss);
        }
        let mut launches = self.split(&[batch], 0, false, Phase::Embed)?;
        launches.push(self.comparison_launch(batch));
        Ok(launches)
    }

    /// The sum of the weights of the examples' terms, which their loss is divided by.
    pub fn total_weight<'e>(&self, examples: impl IntoIterator<Item = &'e Example>) -> f64 {
        examples.into_iter().map(|example| self.head.objective.term_weight(example)).sum()
    }

    /// The launch that compares a batch's vectors, which it still lacks. Each sequence has the slot of its own index.
    fn comparison_launch(&self, batch: &[Example]) -> Launch {
        let (size, count) = (self.head.sequences, batch.len());
        let slots =
            size * if self.batching == Batching::Exact { count } else { count.next_power_of_two() };
        let places = Vec::from_iter((0..size * count).map(|slot| Place {
            sequence: slot,
            slot,
            tokens: 0..0,
        }));
        let layout = (PackedShape::exact(slots, slots, 1), &places[..]);
        let share = share_of(self.total_weight(batch));
        Launch::new(Phase::Compare(slots), vec![self.head.packed_labels(batch, layout, share)])
    }

    /// About the most tokens that a device takes of this `batch` at once.
    fn launch_tokens(&self, batch: &TokenBatch, keys_by_launch: bool) -> usize {
        let is_accelerator = matches!(self.batching, Batching::PaddedWhole | Batching::Dense);
        let usual = match self.batching {
            Batching::Exact if !keys_by_launch => EXACT_LAUNCH_TOKENS,
            Batching::Exact | Batching::Padded => PADDED_LAUNCH_TOKENS,
            _ if self.is_evaluating => ACCELERATOR_DEV_TOKENS,
            _ => usize::MAX,
        };
        let default = if self.head.objective.comparison().is_some() && !self.is_evaluating {
            let spec = &self.model.backbone.spec;
            let values = COMPARED_VALUES * if is_accelerator { ACCELERATOR_FACTOR } else { 1 };
            let whole = (values / (spec.width * spec.num_layers.max(1))).max(1);
            if batch.token_count() <= whole * self.replicas.total() {
                usize::MAX
            } else {
                usual.min(whole)
            }
        } else {
            usual
        };
        self.model.options.launch_tokens.unwrap_or(default)
    }

    fn split(
        &self,
        batches: &[&[Example]],
        done: u64,
        keeps_batch_whole: bool,
        phase: fn(PackedShape) -> Phase,
    ) -> Result<Vec<Launch>, Error> {
        let Self { model, head, replicas, .. } = *self;
        let smallest = batches.iter().map(|batch| batch.len()).min().unwrap_or(0);
        Error::unless(smallest > 0, "the batch size", 0, "1 or more")?;
        head.check_split(replicas, batches.len())?;
        let tokens = batches.iter().map(|examples| self.checked_tokens(examples));
        let tokens = tokens.collect::<Result<Vec<_>, _>>()?;
        let share = share_of(self.total_weight(batches.iter().copied().flatten()));
        let (is_exact, keys_by_launch) =
            (self.batching == Batching::Exact, self.dropout && model.keys_dropout_by_launch);
        let (mut launches, mut earlier_sequences) = (Vec::new(), 0);
        for (examples, tokens) in batches.iter().zip(&tokens) {
            let most = if keeps_batch_whole {
                usize::MAX
            } else {
                self.launch_tokens(tokens, keys_by_launch)
            };
            let is_dense = !keys_by_launch
                && !self.is_evaluating
                && tokens.token_count() <= most.saturating_mul(replicas.total());
            let parts = match self.batching {
                Batching::Exact if !keys_by_launch => self.exact_parts(tokens, most),
                Batching::Dense if is_dense => vec![self.dense_part(tokens)],
                _ => self.padded_parts(tokens, most),
            };
            for packings in parts {
                let (mut inputs, mut places, mut shape) = (Vec::new(), Vec::new(), None);
                for (replica, mut packing) in replicas.own().zip(packings) {
                    let sequences = Vec::from_iter(packing.places().iter().map(|at| at.sequence));
                    let (pass, origins) = if keys_by_launch {
                        (launches.len() * replicas.total() + replica, Origin::in_launch(&packing))
                    } else {
                        let rows = sequences.iter().map(|sequence| earlier_sequences + sequence);
                        (0, rows.map(Origin::of_row).collect())
                    };
                    if is_exact && keys_by_launch {
                        packing = Packing::exact(tokens, sequences);
                    }
                    let key = RandomKey::value(model.options.seed, (done << 32) | pass as u64);
                    let mut own =
                        vec![packing.input(), key, Coordinates::value(&packing, &origins)];
                    own.extend(head.packed_labels(
                        examples,
                        (packing.shape(), packing.places()),
                        share,
                    ));
                    own.extend(
                        head.objective
                            .comparison()
                            .map(|_| self.sequence_numbers(&packing, replica)),
                    );
                    inputs.push(own);
                    places.push(packing.places().to_vec());
                    shape = Some(packing.shape());
                }
                launches.push(Launch {
                    phase: phase(shape.expect("a worker has a device")),
                    inputs,
                    places,
                });
            }
            earlier_sequences += tokens.sequence_count();
        }
        Ok(launches)
    }

    /// `[replicas, slots]`: the number from 1 of each sequence of this `replica`, and else 0.
    fn sequence_numbers(&self, packing: &Packing<'_>, replica: usize) -> Array {
        let (replicas, slots) = (self.replicas.total(), packing.shape().slots());
        let mut numbers = vec![0.0; replicas * slots];
        for place in packing.places() {
            numbers[replica * slots + place.slot] = (place.sequence + 1) as f32;
        }
        Array::f32([replicas, slots], numbers)
    }

    /// A batch's launches on the only device, with no padding.
    fn exact_parts<'b>(&self, batch: &'b TokenBatch, most_tokens: usize) -> Vec<Vec<Packing<'b>>> {
        let parts = Packing::exact_parts(batch, self.head.sequences, most_tokens);
        parts.into_iter().map(|packing| vec![packing]).collect()
    }

    /// A batch's launches, each with the rows of each of this worker's replicas. Where rows run out
    /// a replica gets padding, which adds nothing to the sums.
    fn padded_parts<'b>(&self, batch: &'b TokenBatch, most_tokens: usize) -> Vec<Vec<Packing<'b>>> {
        let (row_length, total) = (self.row_length_for(batch), self.replicas.total());
        let most_rows = (most_tokens / row_length).max(1);
        let rows = Rows::in_groups(batch, row_length, self.head.sequences);
        Vec::from_iter((0..rows.count()).step_by(most_rows.saturating_mul(total)).map(|first| {
            let count = match self.is_evaluating && most_tokens < usize::MAX {
                true => most_rows,
                false => padded_rows((rows.count() - first).div_ceil(total)).min(most_rows),
            };
            let starts = self.replicas.own().map(|replica| first + replica * count);
            starts.map(|start| rows.launch(start..start + count)).collect()
        }))
    }

    /// A batch's one launch, with the rows of each of this worker's replicas.
    fn dense_part<'b>(&self, batch: &'b TokenBatch) -> Vec<Packing<'b>> {
        let (head, replicas) = (self.head, self.replicas);
        let (rows, count) = Rows::dense(batch, head.row_length(), head.sequences, replicas.total());
        replicas.own().map(|replica| rows.launch(replica * count..(replica + 1) * count)).collect()
    }

    /// The length of a batch's rows. Long rows are dear, so a batch gets them only if it has a long example.
    fn row_length_for(&self, batch: &TokenBatch) -> usize {
        if self.model.keys_dropout_by_launch {
            return self.head.row_length();
        }
        let lengths = Vec::from_iter(batch.sequences().map(|tokens| tokens.len()));
        let examples = lengths.chunks(self.head.sequences).map(|group| group.iter().sum());
        Rows::room_for(examples.max().unwrap_or(0)).min(self.head.row_length())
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

/// What a term is worth in a mean over this `total_weight`.
fn share_of(total_weight: f64) -> f32 {
    if total_weight > 0.0 { 1.0 / total_weight as f32 } else { 1.0 }
}

/// Rounds a batch's rows up, so that a job compiles few shapes. The choice depends on the batch
/// alone, so that a resumed job rounds its sums as an unbroken one does.
fn padded_rows(rows: usize) -> usize {
    if rows <= 8 { rows } else { rows.next_multiple_of(((1 << rows.ilog2()) / 8).max(2)) }
}

//! The programs of a training step: forward pass, loss, gradients and optimizer, recorded as graphs.

use std::ops::Add;

use diptych_graph::{
    AttentionTest, Coordinates, DType, DeviceWeights, Executor, Graph, GraphOps, PackedShape,
    PackedTokens, Program, RandomKey, Replicas, Tensor, TensorType,
};
use diptych_ops::Variable;

use super::adversarial::Adversarial;
use super::head::TrainedHead;
use super::objective::LossInputs;
use super::trainable::Trainable;
use crate::TrainableModel;

/// What a program does. Where the head counts an accuracy, its two sums follow a batch's loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// Makes a whole update from one batch. It gives the loss and the gradient's norm.
    Update(PackedShape),
    /// Adds one batch's gradients to each replica's accumulators. It gives that batch's share of the loss.
    Accumulate(PackedShape),
    /// Makes an update from the accumulators, and clears them. It gives the regularization's share
    /// of the loss, if there is any, and the gradient's norm.
    Apply,
    /// Gives a batch's loss and each gradient, on one device. It changes nothing.
    Gradients(PackedShape),
    /// Gives each regularization loss, on one device. It changes nothing.
    Regularization,
    /// Gives a batch's share of the loss. It changes nothing.
    Loss(PackedShape),
    /// Gives the vectors that a [comparison](super::Comparison) reads, of every replica's slots. Each is followed by
    /// its sequence's number from 1, or by 0 in an empty slot. It changes nothing.
    Embed(PackedShape),
    /// Takes the vectors and the labels of a whole batch with this many slots, on one device. It gives their gradient,
    /// and then the loss.
    Compare(usize),
    /// Takes the gradient of a launch's vectors, computes them again, and adds the weights' gradients to each
    /// replica's accumulators. It gives 0, as its share of the loss.
    Backward(PackedShape),
}

impl Phase {
    /// The size of the launch that each device takes, if the program reads a batch.
    pub fn shape(self) -> Option<PackedShape> {
        match self {
            Self::Update(shape)
            | Self::Accumulate(shape)
            | Self::Gradients(shape)
            | Self::Loss(shape)
            | Self::Embed(shape)
            | Self::Backward(shape) => Some(shape),
            Self::Apply | Self::Regularization | Self::Compare(_) => None,
        }
    }

    /// The tokens that each device takes.
    pub fn tokens(self) -> usize {
        self.shape().map_or(0, PackedShape::tokens)
    }
}

/// How an engine wants an update's examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Batching {
    /// With no padding, in launches of bounded size.
    Exact,
    /// In padded rows of few shapes, in launches of bounded size.
    Padded,
    /// In padded rows of few shapes, with each batch in one launch.
    PaddedWhole,
    /// In a few long rows that are nearly full, with each batch in one launch.
    Dense,
}

impl Batching {
    pub fn of(executor: &dyn Executor) -> Self {
        match (executor.takes_any_shape(), executor.is_accelerator()) {
            (true, _) => Self::Exact,
            (false, false) => Self::Padded,
            (false, true) => Self::PaddedWhole,
        }
    }
}

/// One head's training step: all that its programs and their inputs are made from.
#[derive(Clone)]
pub(super) struct Step<'a> {
    pub model: &'a TrainableModel,
    pub head: &'a TrainedHead,
    pub dropout: bool,
    pub weights: &'a DeviceWeights,
    /// The weights that this head's updates change.
    pub trainables: Vec<&'a Trainable>,
    pub replicas: Replicas,
    pub batching: Batching,
    /// Whether it computes a dev loss: on one device, with the weights that are evaluated, in launches of one shape.
    pub is_evaluating: bool,
}

type Labels<'g> = Vec<(&'static str, Tensor<'g>)>;

/// One batch's inputs inside a graph.
struct Batch<'g> {
    ops: GraphOps<'g>,
    /// What a term of each slot is worth in the update's mean loss. It is 0 for an empty slot.
    shares: Tensor<'g>,
    labels: Labels<'g>,
    /// For a comparison, `[replicas, slots]`: each of this replica's sequences by its number from 1, and else 0.
    numbers: Option<Tensor<'g>>,
}

impl<'g> Batch<'g> {
    /// `per_slot`, in its place among the slots of all replicas, with zeros in the other places.
    fn placed(&self, per_slot: Tensor<'g>) -> Tensor<'g> {
        let (numbers, mut shape) =
            (self.numbers.expect("a comparison has numbers"), per_slot.shape());
        let is_own = numbers.constant(0.0).less(numbers).to_f32().insert_axis(2);
        let placed = is_own * per_slot.reshape(&[1, shape[0], shape[1..].iter().product()]);
        shape[0] *= numbers.shape()[0];
        placed.reshape(&shape)
    }
}

impl<'a> Step<'a> {
    /// The weights that are not frozen and that the loss depends on. A span head leaves out the pooler.
    pub fn trainable_variables(&self) -> Vec<Variable> {
        let is_free = |variable: &Variable| !self.model.freezes(&variable.name);
        let backbone = self.model.backbone.schema.variables().filter(is_free);
        let adapters = self.model.lora.iter().flat_map(|lora| lora.pairs().flatten());
        let candidates =
            Vec::from_iter(backbone.chain(adapters.chain(&self.head.variables).cloned()));
        let graph = Graph::default();
        let loss = self
            .regularization_losses(&graph)
            .into_iter()
            .fold(self.loss_of_a_row(&graph), Add::add);
        let sources = candidates.iter().map(|variable| self.weights.tensor(&graph, variable));
        let gradients = loss.gradients(&Vec::from_iter(sources));
        let candidates = candidates.into_iter().zip(gradients);
        candidates.filter_map(|(variable, gradient)| gradient.map(|_| variable)).collect()
    }

    /// Whether the step has attention, and all of it passes `test`.
    pub fn has_only(&self, test: AttentionTest) -> bool {
        let graph = Graph::default();
        graph.finish(&[self.loss_of_a_row(&graph)], &[]).has_only(test)
    }

    pub fn regularization_count(&self) -> usize {
        self.regularization_losses(&Graph::default()).len()
    }

    pub fn program(&self, phase: Phase) -> Program {
        let graph = &Graph::default();
        let sums = || {
            self.trainables.iter().map(|Trainable { accumulator, variable, .. }| {
                let id = accumulator.expect("an update of several launches has accumulators");
                (id, graph.variable(id, &variable.shape))
            })
        };
        let mut updates = Vec::new();
        let rate_factor = |variable: &Variable| self.head.objective.rate_factor(variable);
        let (optimizer, trainables) = (self.model.optimizer(), &self.trainables);
        let is_dense = self.batching == Batching::Dense;
        let optimize = |gradients: &[_], updates: &mut _| {
            optimizer.record(trainables, gradients, &rate_factor, is_dense, updates)
        };
        let outputs = match phase {
            Phase::Update(shape) => {
                let (mut outputs, gradients) = self.loss_and_gradients(graph, shape);
                let mut gradients =
                    Vec::from_iter(gradients.into_iter().map(|own| self.total(own)));
                outputs[0] =
                    self.regularize(graph, &mut gradients).into_iter().fold(outputs[0], Add::add);
                outputs.push(optimize(&gradients, &mut updates));
                outputs
            }
            Phase::Accumulate(shape) => {
                let (outputs, gradients) = self.loss_and_gradients(graph, shape);
                updates.extend(sums().zip(gradients).map(|((id, sum), more)| (id, sum + more)));
                outputs
            }
            Phase::Apply => {
                updates.extend(sums().map(|(id, sum)| (id, graph.filled(&sum.tensor_type(), 0.0))));
                let mut gradients = Vec::from_iter(sums().map(|(_, sum)| self.total(sum)));
                let mut outputs = Vec::from_iter(self.regularize(graph, &mut gradients));
                outputs.push(optimize(&gradients, &mut updates));
                outputs
            }
            Phase::Gradients(shape) => {
                let (outputs, mut gradients) =
                    self.on_one_device().loss_and_gradients(graph, shape);
                let loss =
                    self.regularize(graph, &mut gradients).into_iter().fold(outputs[0], Add::add);
                [vec![loss], gradients].concat()
            }
            Phase::Regularization => self.regularization_losses(graph),
            Phase::Loss(shape) => vec![self.loss(&mut self.batch(graph, shape)).0],
            Phase::Embed(shape) => {
                let mut batch = self.batch(graph, shape);
                let numbers =
                    batch.numbers.expect("a comparison has numbers").sum(&[0]).insert_axis(1);
                let numbered = Tensor::concat(&[self.vectors(&mut batch), numbers], 1);
                vec![self.total(batch.placed(numbered))]
            }
            Phase::Compare(slots) => {
                let comparison = self.head.objective.comparison().expect("the head compares");
                let vectors = graph.input(TensorType::new(DType::F32, [slots, comparison.width()]));
                let (shares, labels) =
                    self.label_inputs(graph, PackedShape::exact(slots, slots, 1));
                let (loss, accuracy) = self.compare(vectors, shares, labels);
                [gradients_of(loss, &[vectors]), vec![loss], accuracy].concat()
            }
            Phase::Backward(shape) => {
                let vectors = self.vectors(&mut self.batch(graph, shape));
                let product = (vectors * graph.input(vectors.tensor_type())).sum_all();
                let gradients = gradients_of(product, &self.trained_weights(graph));
                updates.extend(sums().zip(gradients).map(|((id, sum), more)| (id, sum + more)));
                // The sum makes it a program that every replica runs.
                vec![self.total(product * 0.0)]
            }
        };
        graph.finish(&outputs, &updates)
    }

    pub fn on_one_device(&self) -> Self {
        Self { replicas: Replicas::local(1), ..self.clone() }
    }

    /// Declares a batch's inputs. A launch gives their values in this order.
    fn batch<'g>(&self, graph: &'g Graph, shape: PackedShape) -> Batch<'g>
    where
        'a: 'g,
    {
        let TrainableModel { engine, options, .. } = self.model;
        let tokens = PackedTokens::input(graph, shape);
        let ops = GraphOps::new(self.weights, tokens, engine.graph_precision());
        let ops = ops.recomputing(options.recompute);
        let key = RandomKey::input(graph);
        let coordinates = Coordinates::input(graph, shape, self.head.row_length());
        let (shares, labels) = self.label_inputs(graph, shape);
        let numbers = TensorType::new(DType::F32, [self.replicas.total(), shape.slots()]);
        let numbers = self.head.objective.comparison().map(|_| graph.input(numbers));
        let ops = if self.dropout { ops.training(key, coordinates) } else { ops };
        Batch { ops, shares, labels, numbers }
    }

    /// Declares what each slot's terms are worth, and then each label.
    fn label_inputs<'g>(&self, graph: &'g Graph, shape: PackedShape) -> (Tensor<'g>, Labels<'g>) {
        let shares = graph.input(TensorType::new(DType::F32, [shape.slots()]));
        let labels = self.head.labels.iter();
        (shares, labels.map(|label| (label.name, graph.input(label.tensor_type(shape)))).collect())
    }

    fn loss_of_a_row<'g>(&self, graph: &'g Graph) -> Tensor<'g>
    where
        'a: 'g,
    {
        self.loss(&mut self.batch(graph, PackedShape::padded(1, self.head.row_length()))).0
    }

    /// Records the forward pass, with new dropout masks each time. It gives the batch's share of the
    /// update's loss, and the sums of its accuracy.
    fn loss<'g>(&self, batch: &mut Batch<'g>) -> (Tensor<'g>, Vec<Tensor<'g>>) {
        let replicas = self.replicas.total() as f64;
        if self.head.objective.comparison().is_none() || replicas == 1.0 {
            let inputs = self.loss_inputs(batch);
            let loss = self.head.objective.loss(&mut batch.ops, &inputs);
            return loss.reduce(batch.shares, Some(batch.ops.tokens()));
        }
        // Each replica gathers all the vectors, and takes an equal share of their loss. The second term is 0, and
        // carries the whole gradient of the replica's own vectors.
        let own = self.vectors(batch);
        let own = batch.placed(own);
        let vectors = own.stop_gradient().all_reduce() + (own - own.stop_gradient()) * replicas;
        let gathered = |per_slot| batch.placed(per_slot).all_reduce();
        let labels = batch.labels.iter().map(|&(name, label)| (name, gathered(label)));
        self.compare(vectors, gathered(batch.shares) / replicas, labels.collect())
    }

    /// The vectors that the head's comparison reads.
    fn vectors<'g>(&self, batch: &mut Batch<'g>) -> Tensor<'g> {
        let inputs = self.loss_inputs(batch);
        self.head
            .objective
            .comparison()
            .expect("the head compares")
            .vectors(&mut batch.ops, &inputs)
    }

    /// The loss of a whole batch's `vectors`, and the sums of its accuracy.
    fn compare<'g>(
        &self,
        vectors: Tensor<'g>,
        shares: Tensor<'g>,
        labels: Labels<'g>,
    ) -> (Tensor<'g>, Vec<Tensor<'g>>) {
        let inputs = LossInputs { features: [].into_iter().collect(), labels, shares };
        self.head
            .objective
            .comparison()
            .expect("the head compares")
            .loss(vectors, &inputs)
            .reduce(shares, None)
    }

    /// Records the backbone.
    fn loss_inputs<'g>(&self, batch: &mut Batch<'g>) -> LossInputs<'g> {
        let features = if self.model.options.freeze_encoder {
            self.model.backbone.record(&mut batch.ops.without_dropout(), &self.head.features)
        } else {
            self.model.backbone.record(&mut batch.ops, &self.head.features)
        };
        LossInputs { features, labels: batch.labels.clone(), shares: batch.shares }
    }

    /// The loss and its accuracy's sums over all replicas, and this replica's share of each gradient.
    fn loss_and_gradients<'g>(
        &self,
        graph: &'g Graph,
        shape: PackedShape,
    ) -> (Vec<Tensor<'g>>, Vec<Tensor<'g>>)
    where
        'a: 'g,
    {
        // Adversarial training needs the word table's gradient even if it is frozen. It comes last.
        let (mut sources, adversarial) =
            (self.trained_weights(graph), Adversarial::of(&self.model.options));
        let word_table =
            || self.weights.tensor(graph, &self.model.backbone.spec.word_table.weight());
        sources.extend(adversarial.map(|_| word_table()));
        let differentiate = |loss| gradients_of(loss, &sources);

        let mut batch = self.batch(graph, shape);
        let (loss, accuracy) = self.loss(&mut batch);
        let mut gradients = differentiate(loss);
        let (mut perturbed, mut offset) = (None::<Vec<Tensor<'g>>>, None);
        if let Some(adversarial) = adversarial {
            for _ in 0..adversarial.rounds {
                let latest = perturbed.as_ref().unwrap_or(&gradients)[self.trainables.len()];
                let next = adversarial.next_offset(offset, self.total(latest));
                batch.ops.perturb_words(*offset.insert(next));
                perturbed = Some(differentiate(self.loss(&mut batch).0));
            }
        }
        let replicas = self.replicas.total() as f64;
        for (gradient, extra) in gradients.iter_mut().zip(perturbed.unwrap_or_default()) {
            // TensorFlow cuts a program into stages at its sums over replicas. Summing the first
            // pass's gradients here carries them into the next stage, which would derive them again.
            let first = if replicas > 1.0 { gradient.all_reduce() / replicas } else { *gradient };
            *gradient = first + extra;
        }
        gradients.truncate(self.trainables.len());
        ([loss].into_iter().chain(accuracy).map(|share| self.total(share)).collect(), gradients)
    }

    /// The backbone's regularization losses and then the head's, each as a scalar.
    fn regularization_losses<'g>(&self, graph: &'g Graph) -> Vec<Tensor<'g>> {
        let weight = |variable: &Variable| self.weights.tensor(graph, variable);
        let mut terms = self.model.backbone.regularization_losses(&weight);
        terms.extend(self.head.objective.regularization_losses(&weight));
        terms.into_iter().map(Tensor::sum_all).collect()
    }

    /// Adds the regularization's gradients, and gives its loss if there is any. It counts once,
    /// because `gradients` have already been summed over launches and replicas.
    fn regularize<'g>(&self, graph: &'g Graph, gradients: &mut [Tensor<'g>]) -> Option<Tensor<'g>> {
        let loss = self.regularization_losses(graph).into_iter().reduce(Add::add)?;
        let extras = loss.gradients(&self.trained_weights(graph));
        for (gradient, extra) in gradients.iter_mut().zip(extras) {
            *gradient = extra.into_iter().fold(*gradient, Add::add);
        }
        Some(loss)
    }

    fn trained_weights<'g>(&self, graph: &'g Graph) -> Vec<Tensor<'g>> {
        let weight = |trainable: &&Trainable| self.weights.tensor(graph, &trainable.variable);
        self.trainables.iter().map(weight).collect()
    }

    /// The sum of each replica's `share`.
    fn total<'g>(&self, share: Tensor<'g>) -> Tensor<'g> {
        if self.replicas.total() > 1 { share.all_reduce() } else { share }
    }
}

/// The gradient of `loss` for each of `sources`, which is 0 for one that it does not depend on.
fn gradients_of<'g>(loss: Tensor<'g>, sources: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let gradients = loss.gradients(sources).into_iter().zip(sources);
    Vec::from_iter(gradients.map(|(gradient, source)| {
        gradient.unwrap_or_else(|| loss.graph().filled(&source.tensor_type(), 0.0))
    }))
}

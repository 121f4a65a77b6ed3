//! The programs of a training job, and the inputs that they take.

use diptych_graph::{
    Array, DType, DeviceWeights, Graph, GraphOps, PackedShape, PackedTokens, Packing, Program,
    RandomKey, Tensor, TensorType, VariableId,
};
use diptych_ops::Variable;

use super::example::{label_type, packed_labels};
use super::state::Trainable;
use super::{Example, Freeze, StepSettings, Task};

/// What a program does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// A whole update from one batch. Gives the loss and the gradient's norm.
    Update(PackedShape),
    /// Adds one batch's gradients to each replica's own accumulators. Gives its share of the loss.
    Accumulate(PackedShape),
    /// An update from the accumulators, which it clears. Gives the gradient's norm.
    Apply,
    /// Changes nothing, on one device. Gives the loss and each gradient.
    Inspect(PackedShape),
}

impl Phase {
    /// The rows that each device takes.
    pub fn rows(self) -> usize {
        match self {
            Self::Update(shape) | Self::Accumulate(shape) | Self::Inspect(shape) => shape.rows,
            Self::Apply => 0,
        }
    }
}

/// What every program of a job is made from.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub task: &'a Task,
    pub settings: &'a StepSettings,
    pub weights: &'a DeviceWeights,
    /// The devices over all workers.
    pub replicas: usize,
}

impl<'a> Recipe<'a> {
    /// The weights that are not frozen and that the loss depends on; a span head leaves out the pooler.
    pub fn trainable_variables(&self) -> Vec<Variable> {
        let layers = self.task.schema.layers().iter().enumerate();
        let candidates = Vec::from_iter(layers.flat_map(|(slot, layer)| {
            let is_trained = move |variable: &Variable| {
                slot >= self.task.backbone_layers || !self.settings.freeze.holds(&variable.name)
            };
            layer.variables().into_iter().filter(is_trained)
        }));
        let graph = Graph::default();
        let loss = self.pass(&graph, PackedShape { rows: 1, row_length: 1 }).loss();
        let gradients = loss.gradients(&Vec::from_iter(
            candidates.iter().map(|variable| self.weights.tensor(&graph, variable)),
        ));
        candidates
            .into_iter()
            .zip(gradients)
            .filter_map(|(variable, gradient)| gradient.map(|_| variable))
            .collect()
    }

    pub fn program(
        &self,
        phase: Phase,
        trainables: &[Trainable],
        accumulators: &[VariableId],
    ) -> Program {
        let graph = Graph::default();
        let sums = || {
            trainables
                .iter()
                .zip(accumulators)
                .map(|(trainable, &sum)| (sum, graph.variable(sum, &trainable.variable.shape)))
        };
        let optimizer = &self.settings.optimizer;
        let mut updates = Vec::new();
        let outputs = match phase {
            Phase::Update(shape) => {
                let (loss, gradients) = self.loss_and_gradients(&graph, shape, trainables);
                let gradients =
                    Vec::from_iter(gradients.into_iter().map(|gradient| self.total(gradient)));
                vec![loss, optimizer.record(&graph, trainables, &gradients, &mut updates)]
            }
            Phase::Accumulate(shape) => {
                let (loss, gradients) = self.loss_and_gradients(&graph, shape, trainables);
                updates.extend(
                    sums()
                        .zip(gradients)
                        .map(|((variable, sum), gradient)| (variable, sum + gradient)),
                );
                vec![loss]
            }
            Phase::Apply => {
                updates.extend(
                    sums().map(|(variable, sum)| (variable, graph.filled(&sum.tensor_type(), 0.0))),
                );
                vec![optimizer.record(
                    &graph,
                    trainables,
                    &Vec::from_iter(sums().map(|(_, sum)| self.total(sum))),
                    &mut updates,
                )]
            }
            Phase::Inspect(shape) => {
                let (loss, gradients) =
                    Self { replicas: 1, ..*self }.loss_and_gradients(&graph, shape, trainables);
                [vec![loss], gradients].concat()
            }
        };
        graph.finish(&outputs, &updates)
    }

    /// The inputs that [`Self::pass`] declares. Each example counts as one of `examples_in_update`.
    pub fn batch_inputs(
        &self,
        examples: &[Example],
        packing: &Packing<'_>,
        examples_in_update: usize,
        key: Array,
    ) -> Vec<Array> {
        let mut shares = vec![0.0; packing.shape().slots()];
        packing
            .places()
            .iter()
            .for_each(|place| shares[place.slot] = 1.0 / examples_in_update as f32);
        [
            vec![packing.input(), key, Array::f32([shares.len()], shares)],
            packed_labels(self.task, examples, packing),
        ]
        .concat()
    }

    fn pass<'g>(&self, graph: &'g Graph, shape: PackedShape) -> Pass<'g>
    where
        'a: 'g,
    {
        let ops =
            GraphOps::new(self.weights, PackedTokens::input(graph, shape), self.settings.precision)
                .recomputing(self.settings.recompute);
        let key = RandomKey::input(graph);
        Pass {
            task: self.task,
            backbone_is_frozen: self.settings.freeze == Freeze::Encoder,
            ops: if self.settings.dropout { ops.training(key) } else { ops },
            shares: graph.input(TensorType::new(DType::F32, [shape.slots()])),
            labels: self
                .task
                .labels
                .iter()
                .map(|label| graph.input(label_type(label, shape)))
                .collect(),
        }
    }

    /// The sum of each replica's `share`.
    fn total<'g>(&self, share: Tensor<'g>) -> Tensor<'g> {
        if self.replicas > 1 { share.all_reduce() } else { share }
    }

    /// The loss over all replicas, and this replica's share of each gradient.
    fn loss_and_gradients<'g>(
        &self,
        graph: &'g Graph,
        shape: PackedShape,
        trainables: &[Trainable],
    ) -> (Tensor<'g>, Vec<Tensor<'g>>)
    where
        'a: 'g,
    {
        // The word table comes last, for adversarial passes: they need its gradient even if it is frozen.
        let word_table = self.task.network.word_table().weight();
        let variables = trainables.iter().map(|trainable| &trainable.variable).chain([&word_table]);
        let sources =
            Vec::from_iter(variables.map(|variable| self.weights.tensor(graph, variable)));
        let differentiate = |loss: Tensor<'g>| {
            let gradients = loss.gradients(&sources).into_iter().zip(&sources);
            Vec::from_iter(gradients.map(|(gradient, source)| {
                gradient.unwrap_or_else(|| graph.filled(&source.tensor_type(), 0.0))
            }))
        };

        let mut pass = self.pass(graph, shape);
        let loss = pass.loss();
        let mut gradients = differentiate(loss);
        let (mut perturbed, mut offset) = (None::<Vec<Tensor<'g>>>, None);
        for _ in 0..self.settings.adversarial.rounds() {
            let word_gradient =
                self.total(perturbed.as_ref().unwrap_or(&gradients)[trainables.len()]);
            pass.ops.perturb_words(
                *offset.insert(self.settings.adversarial.next_offset(offset, word_gradient)),
            );
            perturbed = Some(differentiate(pass.loss()));
        }
        for (gradient, extra) in gradients.iter_mut().zip(perturbed.unwrap_or_default()) {
            // Summed now, the first pass's gradients cross a stage's end, and are not derived again.
            let first = if self.replicas > 1 {
                gradient.all_reduce() / self.replicas as f64
            } else {
                *gradient
            };
            *gradient = first + extra;
        }
        gradients.pop();
        (self.total(loss), gradients)
    }
}

/// One batch inside a graph.
struct Pass<'g> {
    task: &'g Task,
    backbone_is_frozen: bool,
    ops: GraphOps<'g>,
    /// Each slot's share of the update's mean loss; 0 for an empty slot.
    shares: Tensor<'g>,
    labels: Vec<Tensor<'g>>,
}

impl<'g> Pass<'g> {
    /// Records the forward computation, with new dropout masks each time.
    fn loss(&mut self) -> Tensor<'g> {
        (self.task.losses(&mut self.ops, &self.labels, self.backbone_is_frozen) * self.shares)
            .sum_all()
    }
}

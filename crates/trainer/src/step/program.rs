//! The programs of a training job, and the inputs that they take.

use diptych_graph::{
    DType, DeviceWeights, Graph, GraphOps, PackedShape, PackedTokens, Program, RandomKey, Tensor,
    TensorType,
};
use diptych_ops::Variable;

use super::assembly::TrainedHead;
use super::state::Trainable;
use super::{Assembly, Freeze, StepSettings};

/// What a program does. Each loss is followed by the two sums of its accuracy, if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// A whole update from one batch. Gives the loss and the gradient's norm.
    Update(PackedShape),
    /// Adds one batch's gradients to each replica's own accumulators. Gives its share of the loss.
    Accumulate(PackedShape),
    /// An update from the accumulators, which it clears. Gives the gradient's norm.
    Apply,
    /// Changes nothing, on one device. Gives the loss alone, and each gradient.
    Inspect(PackedShape),
}

impl Phase {
    /// The tokens that each device takes.
    pub fn tokens(self) -> usize {
        match self {
            Self::Update(shape) | Self::Accumulate(shape) | Self::Inspect(shape) => shape.tokens(),
            Self::Apply => 0,
        }
    }
}

/// What every program for one head is made from.
#[derive(Clone, Copy)]
pub(super) struct Recipe<'a> {
    pub assembly: &'a Assembly,
    pub head: usize,
    pub settings: &'a StepSettings,
    pub weights: &'a DeviceWeights,
    /// The devices over all workers.
    pub replicas: usize,
}

impl<'a> Recipe<'a> {
    pub fn head(&self) -> &'a TrainedHead {
        &self.assembly.heads[self.head]
    }

    /// The weights that are not frozen and that the loss depends on; a span head leaves out the pooler.
    pub fn trainable_variables(&self) -> Vec<Variable> {
        let backbone = self.assembly.backbone.schema.variables();
        let candidates = Vec::from_iter(
            (backbone.filter(|variable| !self.settings.freeze.holds(&variable.name)))
                .chain(self.assembly.head_variables(self.head).map(|(variable, _)| variable)),
        );
        let graph = Graph::default();
        let (loss, _) =
            self.pass(&graph, PackedShape { rows: 1, row_length: self.head().row_length() }).loss();
        let gradients = loss.gradients(&Vec::from_iter(
            candidates.iter().map(|variable| self.weights.tensor(&graph, variable)),
        ));
        candidates
            .into_iter()
            .zip(gradients)
            .filter_map(|(variable, gradient)| gradient.map(|_| variable))
            .collect()
    }

    pub fn program(&self, phase: Phase, trainables: &[&Trainable]) -> Program {
        let graph = Graph::default();
        let sums = || {
            trainables.iter().map(|trainable| {
                let sum =
                    trainable.accumulator.expect("an update of several launches has accumulators");
                (sum, graph.variable(sum, &trainable.variable.shape))
            })
        };
        let (optimizer, objective) = (&self.settings.optimizer, &self.head().objective);
        let rate_factor = |variable: &Variable| objective.rate_factor(variable);
        let mut updates = Vec::new();
        let outputs = match phase {
            Phase::Update(shape) => {
                let (measures, gradients) = self.loss_and_gradients(&graph, shape, trainables);
                let gradients =
                    Vec::from_iter(gradients.into_iter().map(|gradient| self.total(gradient)));
                [
                    measures,
                    vec![optimizer.record(trainables, &gradients, &rate_factor, &mut updates)],
                ]
                .concat()
            }
            Phase::Accumulate(shape) => {
                let (measures, gradients) = self.loss_and_gradients(&graph, shape, trainables);
                updates.extend(
                    sums()
                        .zip(gradients)
                        .map(|((variable, sum), gradient)| (variable, sum + gradient)),
                );
                measures
            }
            Phase::Apply => {
                updates.extend(
                    sums().map(|(variable, sum)| (variable, graph.filled(&sum.tensor_type(), 0.0))),
                );
                let gradients = Vec::from_iter(sums().map(|(_, sum)| self.total(sum)));
                vec![optimizer.record(trainables, &gradients, &rate_factor, &mut updates)]
            }
            Phase::Inspect(shape) => {
                let (measures, gradients) =
                    Self { replicas: 1, ..*self }.loss_and_gradients(&graph, shape, trainables);
                [&measures[..1], &gradients].concat()
            }
        };
        graph.finish(&outputs, &updates)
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
            recipe: *self,
            ops: if self.settings.dropout { ops.training(key) } else { ops },
            shares: graph.input(TensorType::new(DType::F32, [shape.slots()])),
            labels: self
                .head()
                .labels
                .iter()
                .map(|label| graph.input(label.tensor_type(shape)))
                .collect(),
        }
    }

    /// The sum of each replica's `share`.
    fn total<'g>(&self, share: Tensor<'g>) -> Tensor<'g> {
        if self.replicas > 1 { share.all_reduce() } else { share }
    }

    /// The loss and its accuracy's sums over all replicas, and this replica's share of each gradient.
    fn loss_and_gradients<'g>(
        &self,
        graph: &'g Graph,
        shape: PackedShape,
        trainables: &[&Trainable],
    ) -> (Vec<Tensor<'g>>, Vec<Tensor<'g>>)
    where
        'a: 'g,
    {
        // The word table comes last, for adversarial passes: they need its gradient even if it is frozen.
        let word_table = self.assembly.backbone.spec.word_table.weight();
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
        let (loss, accuracy) = pass.loss();
        let mut gradients = differentiate(loss);
        let (mut perturbed, mut offset) = (None::<Vec<Tensor<'g>>>, None);
        for _ in 0..self.settings.adversarial.rounds() {
            let word_gradient =
                self.total(perturbed.as_ref().unwrap_or(&gradients)[trainables.len()]);
            pass.ops.perturb_words(
                *offset.insert(self.settings.adversarial.next_offset(offset, word_gradient)),
            );
            perturbed = Some(differentiate(pass.loss().0));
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
        ([loss].into_iter().chain(accuracy).map(|share| self.total(share)).collect(), gradients)
    }
}

/// One batch inside a graph.
struct Pass<'g> {
    recipe: Recipe<'g>,
    ops: GraphOps<'g>,
    /// What a term of each slot is worth in the update's mean loss; 0 for an empty slot.
    shares: Tensor<'g>,
    labels: Vec<Tensor<'g>>,
}

impl<'g> Pass<'g> {
    /// Records the forward computation, with new dropout masks each time.
    fn loss(&mut self) -> (Tensor<'g>, Vec<Tensor<'g>>) {
        let Recipe { assembly, settings, .. } = self.recipe;
        let loss = assembly.loss(
            self.recipe.head(),
            &mut self.ops,
            &self.labels,
            settings.freeze == Freeze::Encoder,
        );
        loss.reduce(self.shares, self.ops.tokens())
    }
}

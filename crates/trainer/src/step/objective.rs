//! The training half of a head.

use diptych_encoder::{Features, Head};
use diptych_graph::{Activations, DType, GraphOps, PackedTokens, Tensor};
use diptych_ops::Variable;

use super::example::{Example, LabelSpec};

/// A head's loss, and the labels that it needs.
pub trait Objective: Head {
    /// What each [`Example`] must hold, in order.
    fn labels(&self) -> Vec<LabelSpec>;

    /// Records the loss of a batch.
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g>;

    /// What is wrong with the example's labels, such as a class out of range. Their kinds are checked first.
    fn check(&self, _example: &Example) -> Result<(), String> {
        Ok(())
    }

    /// How many terms the example adds to the mean: 1, or the number of its tokens that have a loss.
    fn term_count(&self, _example: &Example) -> usize {
        1
    }

    /// Whether every example has a [second sequence](Example::with_second).
    fn takes_pairs(&self) -> bool {
        false
    }

    /// The number of sequences in every example.
    #[doc(hidden)]
    fn sequence_count(&self) -> usize {
        1 + usize::from(self.takes_pairs())
    }

    /// What the example adds to the divisor of the mean, where terms have weights.
    #[doc(hidden)]
    fn term_weight(&self, example: &Example) -> f64 {
        self.term_count(example) as f64
    }

    /// The loss in two halves, if it compares the examples of a batch by one vector for each sequence.
    #[doc(hidden)]
    fn comparison(&self) -> Option<&dyn Comparison> {
        None
    }

    /// What the learning rate is multiplied by for this variable.
    fn rate_factor(&self, _variable: &Variable) -> f64 {
        1.0
    }

    /// Whether the loss compares the examples of a batch, as in-batch negatives do.
    ///
    /// If so, [`Self::loss`] gets every example of an update at once, and a job that would split
    /// them (over replicas, a cluster or accumulation steps) is refused. Otherwise it may get any
    /// part of a batch. Keep padding out of the comparison with [`LossInputs::example_mask`].
    fn needs_whole_batch(&self) -> bool {
        false
    }

    /// Terms that training adds to the loss once per update, such as an L2 penalty on a kernel.
    /// `weight` gives the value of a declared variable. A term that is not a scalar is summed.
    fn regularization_losses<'g>(
        &self,
        _weight: &dyn Fn(&Variable) -> Tensor<'g>,
    ) -> Vec<Tensor<'g>> {
        Vec::new()
    }
}

/// A loss that compares examples by a vector for each of their sequences. Only those vectors must be in one place, so
/// a batch can still be split over launches and replicas.
pub trait Comparison {
    /// The length of a vector.
    fn width(&self) -> usize;

    /// The vector of each slot.
    fn vectors<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Tensor<'g>;

    /// A term for each slot of the whole batch. The `inputs` have its labels, which are scores, and no features.
    fn loss<'g>(&self, vectors: Tensor<'g>, inputs: &LossInputs<'g>) -> Loss<'g>;
}

/// A batch inside a graph.
///
/// It has so many *tokens*, and so many *slots* for sequences. On the compiled engines some of both
/// are padding, whose labels are 0 and whose losses are ignored, but must be finite.
#[derive(Debug)]
pub struct LossInputs<'g> {
    pub(super) features: Features<Activations<'g>>,
    pub(super) labels: Vec<(&'static str, Tensor<'g>)>,
    pub(super) shares: Tensor<'g>,
}

impl<'g> LossInputs<'g> {
    /// What the head asked of the backbone.
    pub fn features(&self) -> &Features<Activations<'g>> {
        &self.features
    }

    /// A label: a vector with an element for each slot or for each token, or a matrix with such a row.
    ///
    /// # Panics
    ///
    /// If [`Objective::labels`] did not list it.
    pub fn label(&self, name: &str) -> Tensor<'g> {
        let found = self.labels.iter().find(|(known, _)| *known == name);
        found.unwrap_or_else(|| panic!("the head did not list {name} among its labels")).1
    }

    /// A vector of booleans: whether each slot holds an example, rather than padding or a second sequence.
    /// Use it with [`Tensor::hide_unless`] or [`Tensor::select`].
    pub fn example_mask(&self) -> Tensor<'g> {
        self.shares.constant(0.0).less(self.shares)
    }

    /// A vector of each slot's own index. In a matrix of scores between slots it marks the diagonal,
    /// so it is the class to predict with in-batch negatives.
    pub fn slot_indices(&self) -> Tensor<'g> {
        self.shares.graph().iota(DType::I32, self.shares.shape()[0])
    }

    /// `per_slot`, with the row of each example's second sequence moved to the slot of its first.
    pub fn of_second(&self, per_slot: Tensor<'g>) -> Tensor<'g> {
        self.of_sequence(per_slot, 1)
    }

    /// `per_slot`, with the row of each example's sequence at this `index` moved to the slot of its first.
    #[doc(hidden)]
    pub fn of_sequence(&self, per_slot: Tensor<'g>, index: usize) -> Tensor<'g> {
        Tensor::concat(
            &[per_slot.slice(0, index..per_slot.shape()[0]), per_slot.slice(0, 0..index)],
            0,
        )
    }
}

/// The terms of a batch's loss. Training lowers their sum over that of [`Objective::term_count`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Loss<'g> {
    layout: Layout,
    terms: Tensor<'g>,
    accuracy: Option<[Tensor<'g>; 2]>,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Slots,
    Tokens,
    Free,
}

impl<'g> Loss<'g> {
    /// A term for each slot.
    pub fn per_example(terms: Tensor<'g>) -> Self {
        Self { layout: Layout::Slots, terms, accuracy: None }
    }

    /// A term for each token.
    pub fn per_token(terms: Tensor<'g>) -> Self {
        Self { layout: Layout::Tokens, terms, accuracy: None }
    }

    /// Terms in any shape, all of which count.
    #[doc(hidden)]
    pub fn summed(terms: Tensor<'g>) -> Self {
        Self { layout: Layout::Free, terms, accuracy: None }
    }

    /// Also logs an accuracy. For each term, `counted` is 1 if it has a label, and `correct` if it was predicted.
    /// A scalar stands for every term.
    pub fn with_accuracy(self, correct: Tensor<'g>, counted: Tensor<'g>) -> Self {
        Self { accuracy: Some([correct, counted]), ..self }
    }

    /// The loss, and the accuracy's two sums if it has them. `shares` is what each slot's terms are worth.
    pub(super) fn reduce(
        self,
        shares: Tensor<'g>,
        tokens: Option<PackedTokens<'g>>,
    ) -> (Tensor<'g>, Vec<Tensor<'g>>) {
        let weights = match self.layout {
            Layout::Slots => shares,
            Layout::Tokens => {
                tokens.expect("a comparison has terms for slots").presence().to_f32()
                    * shares.max(&[0])
            }
            Layout::Free => shares.max(&[0]),
        };
        let sum = |terms: Tensor<'g>| {
            let flat = terms.reshape(&[terms.shape().iter().product()]);
            (flat * weights).sum_all()
        };
        let spread = |flags: Tensor<'g>| {
            if flags.shape().is_empty() { flags.broadcast_to(&self.terms.shape()) } else { flags }
        };
        let counts = self.accuracy.into_iter().flatten().map(spread).map(sum);
        (sum(self.terms), counts.collect())
    }
}

/// An [`Objective`] without its type.
pub(crate) trait AnyObjective: Send + Sync {
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g>;
    fn check(&self, example: &Example) -> Result<(), String>;
    fn term_weight(&self, example: &Example) -> f64;
    fn comparison(&self) -> Option<&dyn Comparison>;
    fn rate_factor(&self, variable: &Variable) -> f64;
    fn needs_whole_batch(&self) -> bool;
    fn regularization_losses<'g>(&self, of: &dyn Fn(&Variable) -> Tensor<'g>) -> Vec<Tensor<'g>>;
}

impl<O: Objective> AnyObjective for O {
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        Objective::loss(self, ops, inputs)
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        Objective::check(self, example)
    }

    fn term_weight(&self, example: &Example) -> f64 {
        Objective::term_weight(self, example)
    }

    fn comparison(&self) -> Option<&dyn Comparison> {
        Objective::comparison(self)
    }

    fn rate_factor(&self, variable: &Variable) -> f64 {
        Objective::rate_factor(self, variable)
    }

    fn needs_whole_batch(&self) -> bool {
        Objective::needs_whole_batch(self)
    }

    fn regularization_losses<'g>(&self, of: &dyn Fn(&Variable) -> Tensor<'g>) -> Vec<Tensor<'g>> {
        Objective::regularization_losses(self, of)
    }
}

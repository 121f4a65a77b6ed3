//! The training half of a head.

use diptych_encoder::{Features, Head};
use diptych_graph::{Activations, GraphOps, PackedTokens, Tensor};
use diptych_ops::Variable;

use super::{Example, LabelSpec};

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

    /// What the learning rate is multiplied by for this variable.
    fn rate_factor(&self, _variable: &Variable) -> f64 {
        1.0
    }
}

/// A batch inside a graph.
///
/// Its size is fixed: so many *tokens*, and so many *slots* for sequences. Some of both are padding,
/// whose labels are 0 and whose losses are ignored, but must be finite.
#[derive(Debug)]
pub struct LossInputs<'g> {
    pub(super) features: Features<Activations<'g>>,
    pub(super) labels: Vec<(&'static str, Tensor<'g>)>,
}

impl<'g> LossInputs<'g> {
    /// What the head asked of the backbone.
    pub fn features(&self) -> &Features<Activations<'g>> {
        &self.features
    }

    /// A label: a vector with an element for each slot, or for each token.
    ///
    /// # Panics
    ///
    /// If [`Objective::labels`] did not list it.
    pub fn label(&self, name: &str) -> Tensor<'g> {
        let found = self.labels.iter().find(|(known, _)| *known == name);
        found.unwrap_or_else(|| panic!("the head did not list {name} among its labels")).1
    }

    /// `per_slot`, with the row of each example's second sequence moved to the slot of its first.
    pub fn of_second(&self, per_slot: Tensor<'g>) -> Tensor<'g> {
        Tensor::concat(&[per_slot.slice(0, 1..per_slot.shape()[0]), per_slot.slice(0, 0..1)], 0)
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
        tokens: PackedTokens<'g>,
    ) -> (Tensor<'g>, Vec<Tensor<'g>>) {
        let weights = match self.layout {
            Layout::Slots => shares,
            Layout::Tokens => tokens.presence().to_f32() * shares.max(&[0]),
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
pub(super) trait AnyObjective: Send + Sync {
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g>;
    fn check(&self, example: &Example) -> Result<(), String>;
    fn term_count(&self, example: &Example) -> usize;
    fn rate_factor(&self, variable: &Variable) -> f64;
}

impl<O: Objective> AnyObjective for O {
    fn loss<'g>(&self, ops: &mut GraphOps<'g>, inputs: &LossInputs<'g>) -> Loss<'g> {
        Objective::loss(self, ops, inputs)
    }

    fn check(&self, example: &Example) -> Result<(), String> {
        Objective::check(self, example)
    }

    fn term_count(&self, example: &Example) -> usize {
        Objective::term_count(self, example)
    }

    fn rate_factor(&self, variable: &Variable) -> f64 {
        Objective::rate_factor(self, variable)
    }
}

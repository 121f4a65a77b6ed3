//! A weight that training changes, with the optimizer's variables for it.

use diptych_graph::VariableId;
use diptych_ops::Variable;

// A checkpoint stores each piece of state under its weight's name, a slash and its own name.
pub(super) const SLOW: &str = "slow";
pub(super) const AVERAGE: &str = "average";

/// A weight and its optimizer state, as variables on the device.
#[derive(Clone, Debug)]
pub(super) struct Trainable {
    pub variable: Variable,
    /// The names of the heads whose updates change it.
    pub heads: Vec<String>,
    pub weight: VariableId,
    /// What the optimizer keeps, by name, such as Adam's moments.
    pub state: Vec<(&'static str, VariableId)>,
    /// The sum of an update's gradients. It is absent until an update has several launches.
    pub accumulator: Option<VariableId>,
    /// Lookahead's slow copy of the weight.
    pub slow: Option<VariableId>,
    /// The weight's moving average.
    pub average: Option<VariableId>,
}

impl Trainable {
    /// The state, by its names in a checkpoint.
    pub fn named_state(&self) -> impl Iterator<Item = (String, VariableId)> {
        let copies = [(SLOW, self.slow), (AVERAGE, self.average)];
        let copies = copies.into_iter().filter_map(|(name, id)| Some((name, id?)));
        let state = self.state.iter().copied().chain(copies);
        state.map(|(suffix, id)| (format!("{}/{suffix}", self.variable.name), id))
    }
}

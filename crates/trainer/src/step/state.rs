//! The optimizer's variables on the device.

use diptych_artifact::WeightSource;
use diptych_graph::{Array, Executor, VariableId};
use diptych_ops::Variable;

use super::AdamW;
use crate::Error;

// A checkpoint stores each piece of state under its weight's name, a slash and its own.
const SLOW: &str = "slow";
const AVERAGE: &str = "average";

/// A weight that training changes, and the optimizer's state for it.
#[derive(Clone, Debug)]
pub(super) struct Trainable {
    pub variable: Variable,
    pub weight: VariableId,
    /// What the optimizer's rule keeps, by name.
    pub state: Vec<(&'static str, VariableId)>,
    /// Absent until an update has several launches, and zero between updates.
    pub accumulator: Option<VariableId>,
    /// Lookahead's slow copy.
    pub slow: Option<VariableId>,
    pub average: Option<VariableId>,
}

impl Trainable {
    /// Creates the state: as `saved` has it, or else as it is before the first update.
    pub fn create(
        executor: &mut dyn Executor,
        variable: Variable,
        weight: VariableId,
        optimizer: &AdamW,
        saved: Option<&dyn WeightSource>,
    ) -> Result<Self, Error> {
        let Variable { name, shape, .. } = &variable;
        let mut create = |suffix: &str| -> Result<VariableId, Error> {
            let value = match saved {
                Some(saved) => {
                    Array::f32(shape.clone(), saved.read(&format!("{name}/{suffix}"), shape)?)
                }
                None if [SLOW, AVERAGE].contains(&suffix) => executor.read_variable(weight)?,
                None => zeros(&variable),
            };
            Ok(executor.create_variable(value)?)
        };
        Ok(Self {
            weight,
            state: optimizer
                .rule()
                .state()
                .into_iter()
                .map(|name| Ok((name, create(name)?)))
                .collect::<Result<_, Error>>()?,
            accumulator: None,
            slow: optimizer.lookahead.map(|_| create(SLOW)).transpose()?,
            average: optimizer.average_decay.map(|_| create(AVERAGE)).transpose()?,
            variable,
        })
    }

    /// The state, by its names in a checkpoint.
    pub fn named_state(&self) -> impl Iterator<Item = (String, VariableId)> {
        let copies = [(SLOW, self.slow), (AVERAGE, self.average)]
            .into_iter()
            .filter_map(|(name, id)| Some((name, id?)));
        self.state
            .iter()
            .copied()
            .chain(copies)
            .map(|(suffix, id)| (format!("{}/{suffix}", self.variable.name), id))
    }
}

pub(super) fn zeros(like: &Variable) -> Array {
    Array::f32(like.shape.clone(), vec![0.0; like.shape.iter().product()])
}

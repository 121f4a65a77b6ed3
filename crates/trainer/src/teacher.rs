//! A teacher, as its user describes it.

use std::path::PathBuf;

use diptych_data::DataSource;

/// A trained model whose outputs a task also learns from, which is knowledge distillation.
///
/// Its outputs are computed once, before the first step, and are cached with the examples.
#[derive(Clone, Debug)]
#[must_use]
pub struct Teacher {
    pub(crate) handles: Vec<PathBuf>,
    pub(crate) weight: Option<f64>,
    pub(crate) temperature: Option<f64>,
    pub(crate) unlabelled: Option<DataSource>,
}

impl Teacher {
    /// The model of any handle.
    pub fn new(handle: impl Into<PathBuf>) -> Self {
        Self { handles: vec![handle.into()], weight: None, temperature: None, unlabelled: None }
    }

    /// Adds another model. The student learns from the mean of the models' outputs.
    pub fn averaged_with(mut self, handle: impl Into<PathBuf>) -> Self {
        self.handles.push(handle.into());
        self
    }

    /// The teacher's share of a labelled example's loss (alpha). The default is 0.5, and with 1 labels play no part.
    pub fn weight(self, weight: f64) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// What the teacher's and the student's logits are divided by. The default is 2.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// More data of the task's kind, which needs no labels. The student learns it from the teacher alone.
    pub fn unlabelled(self, data: impl Into<DataSource>) -> Self {
        Self { unlabelled: Some(data.into()), ..self }
    }

    /// The models' handles.
    #[doc(hidden)]
    pub fn handles(&self) -> &[PathBuf] {
        &self.handles
    }

    /// The data that only the teacher labels.
    #[doc(hidden)]
    pub fn unlabelled_data(&self) -> Option<&DataSource> {
        self.unlabelled.as_ref()
    }

    /// Whether its share of the loss is all of it.
    #[doc(hidden)]
    pub fn replaces_labels(&self) -> bool {
        self.weight == Some(1.0)
    }

    /// Whether a weight, and whether a temperature, was set.
    #[doc(hidden)]
    pub fn has_weight_and_temperature(&self) -> [bool; 2] {
        [self.weight.is_some(), self.temperature.is_some()]
    }
}

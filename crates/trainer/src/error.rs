/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Weights or a checkpoint could not be read or saved.
    #[error(transparent)]
    Artifact(#[from] diptych_artifact::Error),
    /// The engine failed.
    #[error(transparent)]
    Engine(#[from] diptych_graph::EngineError),
    /// A setting is outside its range.
    #[error("{name} is {value}\nhelp: set it to {allowed}")]
    #[non_exhaustive]
    InvalidSetting {
        /// The setting.
        name: &'static str,
        /// What it was set to.
        value: String,
        /// What it may be.
        allowed: String,
    },
    /// One part needs a tensor that the others do not give.
    #[error(
        "the {consumer} needs {needed}, but is offered {offered}\nhelp: pair it with parts that give that tensor"
    )]
    #[non_exhaustive]
    Mismatch {
        /// `backbone` or `head`.
        consumer: &'static str,
        /// The tensor's name, type and shape.
        needed: String,
        /// What the other parts declare.
        offered: String,
    },
    /// An example does not fit the model, or the reader's declaration.
    #[error(
        "example {index} of the batch {problem}\nhelp: make examples with this model's own preprocessor and reader"
    )]
    #[non_exhaustive]
    InvalidExample {
        /// Its index in the batch.
        index: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// Training diverged.
    #[error(
        "the {quantity} is not finite at step {step}\nhelp: lower the learning rate, and resume from the last checkpoint or start again"
    )]
    #[non_exhaustive]
    NotFinite {
        /// The loss, the gradient or a weight.
        quantity: String,
        /// The update, counted from 1.
        step: u64,
    },
}

impl Error {
    /// Refuses the setting `name` unless its value is `valid`.
    pub(crate) fn unless(
        valid: bool,
        name: &'static str,
        value: impl ToString,
        allowed: impl ToString,
    ) -> Result<(), Self> {
        if valid {
            Ok(())
        } else {
            Err(Self::InvalidSetting {
                name,
                value: value.to_string(),
                allowed: allowed.to_string(),
            })
        }
    }
}

impl From<diptych_graph::Error> for Error {
    fn from(error: diptych_graph::Error) -> Self {
        match error {
            diptych_graph::Error::Weights(error) => error.into(),
            diptych_graph::Error::Engine(error) => error.into(),
        }
    }
}

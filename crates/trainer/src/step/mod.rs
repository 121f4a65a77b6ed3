//! One update at a time: forward, backward, clipping and the optimizer as one compiled program.

mod adversarial;
mod assembly;
mod checkpoint;
mod example;
mod initial;
mod launches;
mod learner;
mod objective;
mod optimizer;
mod program;
mod report;
mod rule;
mod settings;
mod sizing;
mod state;

pub use adversarial::Adversarial;
pub use assembly::Assembly;
pub use checkpoint::Checkpoint;
pub use example::{Example, Label, LabelSpec};
pub use initial::StartingWeights;
pub(crate) use initial::fresh_values;
pub use learner::Learner;
pub use objective::{Loss, LossInputs, Objective};
pub use optimizer::{AdamW, Lookahead};
pub use report::{Gradients, PendingStep, StepReport};
pub use rule::{Optimizer, WeightUpdate};
pub use settings::{Freeze, StepSettings};
pub(crate) use sizing::Rehearsal;

//! One update at a time: forward, backward, clipping and the optimizer as one compiled program.

mod adversarial;
mod checkpoint;
mod contract;
mod example;
mod initial;
mod launches;
mod learner;
mod optimizer;
mod program;
mod report;
mod settings;
mod sizing;
mod state;

pub use adversarial::Adversarial;
pub use checkpoint::Checkpoint;
pub use contract::{LossInputs, Objective, Task};
pub use example::{Example, Label};
pub use initial::StartingWeights;
pub use learner::Learner;
pub use optimizer::{AdamW, Lookahead};
pub use report::{Gradients, PendingStep, StepReport};
pub use settings::{Freeze, StepSettings};
pub(crate) use sizing::Rehearsal;

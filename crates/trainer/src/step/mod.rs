//! One update at a time: forward, backward, clipping and the optimizer as tensor programs.

mod adversarial;
mod cached;
mod checkpoint;
mod compiled;
mod dev_loss;
mod dry_run;
mod example;
mod head;
pub(crate) mod initial;
mod launches;
mod objective;
mod optimizer;
mod program;
mod report;
mod rule;
mod soft_targets;
mod state;
mod trainable;

pub(crate) use adversarial::Adversarial;
pub use checkpoint::Checkpoint;
pub(crate) use dry_run::DryRun;
pub use example::{Example, Label, LabelSpec};
pub use head::TrainedHead;
pub use initial::StartingWeights;
pub use objective::{Comparison, Loss, LossInputs, Objective};
pub(crate) use optimizer::AdamW;
pub use report::{Gradients, PendingStep, StepReport};
pub use rule::{Optimizer, WeightUpdate};
pub use soft_targets::SoftTargets;
pub use state::TrainState;

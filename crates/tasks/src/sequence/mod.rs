//! A class or a score for a text or a pair: classifying, and matching.

mod classifier;
mod data;
mod examples;
mod head;
mod multi_label;
mod outputs;
mod prediction;
mod reported;
mod scorer;
mod targets;
mod task;
mod teaching;
mod training_data;

pub use classifier::{Classifier, Entailment};
pub use head::SequenceHead;
pub use prediction::Classification;
pub(crate) use reported::score_reported_labels;
pub use task::{ClassifyTask, MatchTask};

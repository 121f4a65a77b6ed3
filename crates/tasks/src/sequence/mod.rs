//! A class or a score for a text or a pair: classifying, and matching.

mod classifier;
mod data;
mod head;
mod outputs;
mod prediction;
mod scorer;
mod targets;
mod task;

pub use classifier::{Classifier, Entailment};
pub use head::SequenceHead;
pub use prediction::Classification;
pub use task::{ClassifyTask, MatchTask};

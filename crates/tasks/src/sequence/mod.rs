//! A class or a score for a text or a pair: classifying, and matching.

mod classifier;
mod data;
mod head;
mod outputs;
mod prediction;
mod scorer;
mod targets;
mod task;

pub use classifier::{Classifier, Entailment, RankedRecord};
pub use head::SequenceHead;
pub use prediction::{Classification, Ranked};
pub use task::{ClassifyTask, MatchTask};

//! Predicting with a sequence head.

mod model;
mod ranking;
mod records;
mod zero_shot;

pub use model::Classifier;
pub(super) use records::item;
pub use zero_shot::Entailment;

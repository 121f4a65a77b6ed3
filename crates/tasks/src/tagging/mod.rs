//! A tag for each word, and the entities that tags spell out.

pub mod crf;
mod data;
mod entities;
mod head;
mod reported;
mod scheme;
mod scorer;
mod seqeval;
mod spans;
mod tagger;
mod targets;
mod task;

pub(crate) use entities::TagChoices;
pub use head::TokenHead;
pub(crate) use reported::score_reported_tags;
pub use scheme::TagScheme;
pub use tagger::{Aggregation, Entity, Tagger, Tagging};
pub use task::TagTask;

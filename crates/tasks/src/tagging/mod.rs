//! A tag for each word, and the entities that tags spell out.

pub mod crf;
mod data;
mod entities;
mod head;
mod tagger;
mod task;

pub use head::TokenHead;
pub use tagger::{Entity, Tagger, Tagging};
pub use task::TagTask;

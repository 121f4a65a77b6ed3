//! A tag for each word, and the entities that tags spell out.

pub mod crf;
mod data;
mod entities;
mod head;
mod rows;
mod spacing;
mod tagger;
mod task;
mod words;

pub use head::TokenHead;
pub use rows::tagged_rows;
pub use tagger::{Entity, Tagger, Tagging};
pub use task::TagTask;

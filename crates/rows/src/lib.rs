//! Turns records into the rows of token ids and labels that a model reads.
//!
//! Training, prediction and input pipelines all make their rows here, so a model sees a text in the same way in each.
//! A [`RowBuilder`] lays out texts, pairs and tagged words, and [`questions`] cuts contexts into windows. A [`Report`]
//! counts what was lost on the way, and warns of it.

mod builder;
mod error;
mod fault;
mod labels;
pub mod questions;
mod remembered;
mod report;
mod words;

pub use builder::{RowBuilder, Text};
pub use error::{LabelError, WindowError};
pub use fault::{Fault, QuestionFault};
pub use labels::{
    LabelCounts, LabelLookup, LabelNames, Labels, OUTSIDE, TagLookup, ZERO, are_alike,
    required_label, required_tags, score,
};
pub use remembered::{remembered_columns, training_data};
pub use report::Report;
pub use words::{Word, WordWindows, own_words, splits_chinese};

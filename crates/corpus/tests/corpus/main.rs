//! Building a corpus, through the public API.

mod negatives;
mod public_data;
mod records;
mod support;

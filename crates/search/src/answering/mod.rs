//! Answering from an index: a reader finds spans in the best hits, and they are ranked across passages.

mod answerer;
mod files;
mod matching;
mod prediction;
mod reading;
mod span;
mod staged;

pub use answerer::IndexAnswerer;
pub use files::HITS_FILE;
pub use prediction::IndexPrediction;
pub use span::{Place, SourcedSpan};
pub use staged::PlannedReading;

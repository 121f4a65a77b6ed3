//! Building an index, and bringing one up to date. A first build is an update of an empty index.

mod changes;
mod compaction;
mod embedding;
mod journal;
mod options;
mod report;
mod sink;
mod update;

pub use options::IndexOptions;
pub use report::{IndexProgress, IndexReport, UnreadableFile};
pub use update::build_with_vectors;

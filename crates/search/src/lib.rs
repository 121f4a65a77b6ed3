//! Indexes documents, searches them, and answers questions from them.
//!
//! [`IndexOptions`] builds and updates an index, and a [`Searcher`] finds passages in it. An [`IndexAnswerer`]
//! has a reader find the answer to a question in those.
//!
//! ```
//! use diptych_search::{IndexOptions, Searcher};
//!
//! # let dir = tempfile::tempdir()?;
//! # let (documents, index) = (dir.path().join("ferries.md"), dir.path().join("index"));
//! std::fs::write(&documents, "# Bergen\n\nThe ferry leaves at dawn.\n")?;
//! IndexOptions::new().build([&documents], &index)?;
//! let hits = Searcher::open(&index)?.search("When do ferries leave?", 10)?;
//! assert_eq!((hits[0].line(), hits[0].text()), (3, "The ferry leaves at dawn."));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analyzer;
mod answering;
mod building;
mod embedder;
mod error;
mod hit;
mod index;
mod queries;
mod reranker;
mod retrieval;
pub mod scoring;
mod searcher;
mod snapshot;
mod sources;
mod store;

pub use answering::{HITS_FILE, IndexAnswerer, IndexPrediction, Place, SourcedSpan};
pub use building::{IndexOptions, IndexProgress, IndexReport, UnreadableFile};
pub use error::Error;
pub use hit::{Hit, Staleness};
pub use searcher::{SearchOptions, Searcher};
pub use snapshot::{MAX_QUERY_BYTES, MAX_TOP_K};

// These serve the server and the benchmarks. The facade does not export them, so they may change.
pub use {
    answering::PlannedReading,
    building::build_with_vectors,
    embedder::EmbedderRecord,
    index::Index,
    snapshot::{Snapshot, check_query},
};

/// The cross-encoder that the command line reranks with, unless it is given another.
pub const DEFAULT_RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";
/// The model that the command line reads an index's passages with, unless it is given another. It can abstain.
pub const DEFAULT_READER: &str = "deepset/roberta-base-squad2";

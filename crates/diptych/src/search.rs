//! Indexing folders of documents, searching them, and answering questions from them with the source.
//!
//! [`IndexOptions`] builds or updates an index. A [`Searcher`] finds the passages that match a query, and needs no
//! model unless the index has vectors.
//!
//! ```
//! use diptych::search::{IndexOptions, Searcher};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (notes, index) = (folder.path().join("notes"), folder.path().join("notes.index"));
//! # std::fs::create_dir(&notes)?;
//! std::fs::write(notes.join("ferry.md"), "# Ferry\n\nTickets are sold on board.\n")?;
//! IndexOptions::new().build([&notes], &index)?;
//!
//! let hits = Searcher::open(&index)?.search("Where are tickets sold?", 10)?;
//! assert!(hits[0].source().ends_with("ferry.md"));
//! assert_eq!((hits[0].line(), hits[0].text()), (3, "Tickets are sold on board."));
//! # Ok::<(), diptych::Error>(())
//! ```

pub use diptych_search::{
    DEFAULT_READER, DEFAULT_RERANKER, Error, Hit, IndexOptions, IndexProgress, IndexReport,
    MAX_QUERY_BYTES, MAX_TOP_K, SearchOptions, Searcher, Staleness, UnreadableFile,
};

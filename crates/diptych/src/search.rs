//! Indexing folders of documents, searching them, and answering questions from them with the source.
//!
//! [`IndexOptions`] builds or updates an index. A [`Searcher`] finds the passages that match a query, and needs no
//! model unless the index has vectors. An [`IndexAnswerer`] has a reader find the answer in the best of them.
//!
//! ```
//! use diptych::qa::QuestionAnswerer;
//! use diptych::search::{IndexAnswerer, IndexOptions, Searcher};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (notes, index) = (folder.path().join("notes"), folder.path().join("notes.index"));
//! # std::fs::create_dir(&notes)?;
//! std::fs::write(notes.join("ferry.md"), "# Ferry\n\nTickets are sold on board.\n")?;
//! IndexOptions::new().build([&notes], &index)?;
//!
//! let searcher = Searcher::open(&index)?;
//! let hits = searcher.search("Where are tickets sold?", 10)?;
//! assert!(hits[0].source().ends_with("ferry.md"));
//! assert_eq!((hits[0].line(), hits[0].text()), (3, "Tickets are sold on board."));
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! // `model` is any reader, such as `DEFAULT_READER`.
//! let answerer = IndexAnswerer::new(searcher, QuestionAnswerer::load(model)?)?;
//! if let Some(answer) = answerer.answer("Where are tickets sold?")?.answer() {
//!     let source = std::fs::read_to_string(answer.source())?;
//!     assert_eq!(&source[answer.byte_range()], answer.text());
//! }
//! # Ok::<(), diptych::Error>(())
//! ```

pub use diptych_search::{
    DEFAULT_READER, DEFAULT_RERANKER, Error, HITS_FILE, Hit, IndexAnswerer, IndexOptions,
    IndexPrediction, IndexProgress, IndexReport, MAX_QUERY_BYTES, MAX_TOP_K, Place, SearchOptions,
    Searcher, SourcedSpan, Staleness, UnreadableFile,
};

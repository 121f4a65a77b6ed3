//! Builds a SQuAD 2.0 training file from raw records, by the recipe that the authors of
//! MRC_Competition_Dureader describe: filter, repair, locate, and add negatives.
//!
//! ```
//! use diptych_data::{GoldAnswer, QaExample, QaRecords};
//! use diptych_corpus::CorpusOptions;
//!
//! let record = QaExample::new("1", "When does it leave?", "The ferry is red. It leaves at dawn.")
//!     .with_answers([GoldAnswer::new("dawn", None)]);
//! let sources = [QaRecords::new("made up", vec![record])];
//! let corpus = CorpusOptions::english().negatives(0.0).build(&sources, &[])?;
//! assert_eq!(corpus.report().located, 1);
//! corpus.write(std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answers;
mod bm25;
mod building;
mod corpus;
mod drop_reason;
mod filter;
mod labels;
mod negatives;
mod options;
mod repair;
mod report;
mod sampler;
mod sentences;

pub use bm25::Bm25;
pub use corpus::Corpus;
pub use drop_reason::DropReason;
pub use labels::locate_answer;
pub use options::CorpusOptions;
pub use repair::closest_span;
pub use report::{NegativeCounts, Report};

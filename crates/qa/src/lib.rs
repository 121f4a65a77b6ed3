//! Extractive question answering: windows, span head, decoding and metrics.
//!
//! ```no_run
//! use diptych_qa::QuestionAnswerer;
//!
//! let answerer = QuestionAnswerer::load("distilbert/distilbert-base-cased-distilled-squad")?;
//! let context = "The ferry to Bergen leaves at dawn.";
//! if let Some(span) = answerer.answer("When does the ferry leave?", context)?.answer() {
//!     assert_eq!(span.text(), &context[span.byte_range()]);
//! }
//! # Ok::<(), diptych_qa::Error>(())
//! ```
//!
//! To decode logits from another source, see [`SpanDecoder`].
//!
//! # Features
//!
//! Both are on by default. Without them, the crate answers with models that are in Diptych's format on disk.
//!
//! | Feature | Adds |
//! |---|---|
//! | `hub` | Other handles: downloads, archives and other programs' checkpoints |
//! | `training` | `QaJob`, `QaTask` and `QaTrainer` |

mod abstaining;
mod answerer;
mod decoder;
mod ensemble;
mod error;
mod file_answerer;
mod file_job;
mod head;
pub mod metrics;
mod n_best;
mod options;
mod output;
mod parallel;
mod prediction;
mod retrieved;
mod sentence;
mod settings;
mod staged;
mod stream;
mod survey;
#[cfg(feature = "training")]
mod training;
mod windows;

pub use answerer::QuestionAnswerer;
pub use decoder::{DecoderSettings, RowLogits, SpanDecoder};
pub use diptych_rows::questions::{Stride, Window};
pub use error::Error;
pub use options::QaOptions;
pub use output::{Collected, PredictionWriter};
pub use prediction::{Prediction, Span};
pub use sentence::Sentence;
pub use stream::{Predictions, Progress};
#[cfg(feature = "training")]
pub use training::{QaJob, QaTask, QaTrainer};
pub use windows::{Passage, WindowPlan};

// These serve Diptych's other crates and its tests. The facade does not export them, so they may change.
pub use {
    abstaining::passes_probe,
    answerer::load_answerer,
    ensemble::{Ensemble, Member},
    error::{empty_corpus, invalid_corpus_setting},
    file_answerer::{FileAnswerer, FileQuestion, Retrieval},
    file_job::{FileJob, answer_pairs},
    head::SpanHead,
    options::settings_of,
    output::{Answer, HITS, NoAnswerEntry, Predicted},
    retrieved::RetrievedFor,
    settings::{Settings, SpanConfig},
    staged::PlannedQuestion,
    stream::{SpanScorer, predict_with},
};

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

mod answerer;
pub mod corpus;
mod decoder;
mod ensemble;
mod error;
mod head;
pub mod metrics;
mod notices;
mod occurrences;
mod output;
mod passage;
mod prediction;
mod settings;
mod span_loss;
mod stream;
mod training;
mod windowing;
mod windows;

pub use answerer::{QaOptions, QuestionAnswerer};
pub use decoder::{DecoderSettings, RowLogits, SpanDecoder};
pub use error::Error;
pub use output::{Collected, PredictionWriter};
pub use passage::Passage;
pub use prediction::{Prediction, Span};
pub use stream::{Predictions, Progress};
pub use training::{QaJob, QaTask, QaTrainer};
pub use windows::{Stride, Window, WindowPlan};

// The pieces that training puts together around a model of its own.
#[doc(hidden)]
pub use {
    head::SpanHead,
    settings::Settings,
    stream::SpanScorer,
    training::{LabelledQuestion, label_paragraph},
    windowing::{Question, Row, Windowing},
};

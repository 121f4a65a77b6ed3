//! Heads for classifying, matching, tagging and masked language modelling.
//!
//! Each has a type that predicts from strings, and a task that a [`Job`](diptych_trainer::Job) trains.
//!
//! ```no_run
//! use diptych_tasks::{Classifier, ClassifyTask};
//! use diptych_trainer::Job;
//!
//! let task = ClassifyTask::new("train.tsv").dev("dev.tsv");
//! let outcome = Job::new("google-bert/bert-base-uncased", "run").task("sentiment", task).run()?;
//! let predictions = Classifier::load(outcome.model_dir())?.classify(&["A charming journey."])?;
//! println!("{:?}", predictions[0].label());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod files;
mod labels;
mod logits;
mod masked_lm;
mod metrics;
mod options;
mod output;
mod sequence;
mod tagging;

pub use error::Error;
pub use masked_lm::{Candidate, MaskFiller, MaskedLmTask};
pub use metrics::Scores;
pub use options::HeadOptions;
pub use sequence::{Classification, Classifier, ClassifyTask, MatchTask, Ranked};
pub use tagging::{Entity, TagTask, Tagger, Tagging};

// For input pipelines, and for tests that compare logits and losses.
#[doc(hidden)]
pub use {
    labels::Labels,
    masked_lm::MaskedLmHead,
    sequence::SequenceHead,
    tagging::{TokenHead, crf, tagged_rows},
};

//! Heads for classifying, matching, tagging and masked language modelling, and the training of embeddings.
//!
//! Each has a type that predicts from strings, and a task that a [`Job`](diptych_trainer::Job) trains.
//! A [`Predictor`] is a model with whatever head it has.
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

mod class_loss;
mod embedding;
mod error;
mod evaluator;
mod files;
mod labelled;
mod masked_lm;
mod metrics;
mod model;
mod options;
mod output;
mod predictor;
mod ranker;
mod ranking;
mod reported;
mod sequence;
mod similarity;
mod tagging;
mod teacher_labels;
mod whole;

pub use class_loss::ClassWeights;
pub use embedding::{EmbedTask, EmbeddingLoss};
pub use error::Error;
pub use evaluator::Evaluator;
pub use masked_lm::{Candidate, MaskFiller, MaskedLmTask};
pub use metrics::Scores;
pub use options::HeadOptions;
pub use predictor::{HeadKind, Metrics, PredictOptions, Predictor, ResolvedModel};
pub use ranker::Ranker;
pub use ranking::{Ranked, RankedRecord};
pub use sequence::{Classification, Classifier, ClassifyTask, MatchTask};
pub use similarity::EmbeddingRanker;
pub use tagging::{Entity, TagScheme, TagTask, Tagger, Tagging};

// These serve search, the server, exporting, and tests that compare logits and losses. The facade does not export them.
pub use {
    masked_lm::{MaskWindows, MaskedLmHead},
    predictor::{question_job, texts_to_predict},
    sequence::{Entailment, SequenceHead},
    tagging::{Aggregation, TokenHead, crf},
    whole::WholeModel,
};

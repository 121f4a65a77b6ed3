//! Load, run and fine-tune BERT-family text models.
//!
//! A model has two parts. The [`preprocessor`] turns strings into tensors, and the [`encoder`] turns those into
//! embeddings. Heads sit on top: [`qa`] answers questions, and [`tasks`] classify, match, tag and fill masks.
//! [`trainer`] fine-tunes them, [`custom`] takes parts of your own, and [`export`] hands a model to other programs.
//!
//! ```
//! use diptych::encoder::Encoder;
//! use diptych::preprocessor::Preprocessor;
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! // `model` is a folder, a .tar.gz, a URL, or a name on huggingface.co.
//! let preprocessor = Preprocessor::load(model)?;
//! let premises = preprocessor.tokenize(&["The ferry left at dawn."])?;
//! let hypotheses = preprocessor.tokenize(&["It was early."])?;
//! let inputs = preprocessor.bert_pack_inputs(&[premises, hypotheses], 32)?;
//!
//! let encoder = Encoder::load(model)?;
//! let outputs = encoder.encode(&inputs)?;
//! assert_eq!(outputs.sequence_output()?.dim(), (1, 32, encoder.hidden_size()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Loaded models are `Send + Sync`. Loading and computing block, so in an async program they belong in
//! `spawn_blocking`. Notices and warnings go through the `log` crate, and downloads draw a bar on a terminal only if
//! the level `info` is logged.
//!
//! # Features
//!
//! The `native` engine is always there. No feature links or downloads anything while building.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tensorflow` | TensorFlow with XLA, on the CPU or a GPU |
//! | `pjrt` | An XLA plugin, on a GPU, a TPU or the CPU |
//! | `parquet` | Reading Parquet files |

/// The version of `ndarray` whose arrays this crate takes and gives.
pub use ndarray;

/// From strings to an encoder's inputs.
pub mod preprocessor {
    pub use diptych_preprocessor::{
        EncoderInputs, Error, Preprocessor, SpecialTokens, Tokenized, TokenizedText, Truncator,
    };
}

/// Files of any size as a stream of such inputs, with their labels.
pub mod pipeline {
    pub use diptych_pipeline::{Batch, Batches, Error, Feature, Pipeline};
}

/// From those inputs to embeddings, on a choice of engines.
pub mod encoder {
    pub use diptych_encoder::{
        Device, Embedder, Encoder, EncoderOptions, EncoderOutputs, Engine, Error, Output,
        Precision, Variable,
    };
    #[cfg(feature = "tensorflow")]
    pub use diptych_encoder::{SavedModel, SavedModelOptions};
}

/// Extractive question answering over contexts of any length.
pub mod qa {
    pub use diptych_qa::{
        Error, Prediction, Predictions, Progress, QaJob, QaOptions, QaTask, QaTrainer,
        QuestionAnswerer, Span,
    };

    /// A training corpus from raw records: filtered, repaired, located, and with negatives.
    pub mod corpus {
        pub use diptych_qa::corpus::{
            Bm25, Corpus, CorpusOptions, DropReason, NegativeCounts, Report, closest_span,
            locate_answer,
        };
    }

    /// Windows over a long text, and answers from logits that come from anywhere.
    pub mod decoding {
        pub use diptych_qa::{
            DecoderSettings, Passage, RowLogits, SpanDecoder, Stride, Window, WindowPlan,
        };
    }

    /// The official SQuAD, CMRC 2018 and DuReader metrics.
    pub mod metrics {
        pub use diptych_qa::metrics::{BestThreshold, Evaluation, Metric, Report, Scores};
    }
}

/// Classifying, matching, tagging and filling masks: a type that predicts, and a task to train, for each.
pub mod tasks {
    pub use diptych_tasks::{
        Candidate, Classification, Classifier, ClassifyTask, Entity, Error, HeadOptions,
        MaskFiller, MaskedLmTask, MatchTask, Ranked, Scores, TagTask, Tagger, Tagging,
    };
}

/// A reader, backbone, head, optimizer or schedule of your own.
///
/// A forward pass is written over [`custom::Ops`], and so runs on every engine. A loss or an optimizer is
/// written in [`custom::Tensor`]'s operations, and its gradients are derived.
pub mod custom {
    pub use diptych_encoder::{Backbone, BackboneSpec, Feature, Features, Head, HeadedModel};
    pub use diptych_graph::{Activations, GraphOps, Tensor};
    pub use diptych_ops::{Activation, Dense, Lookup, Norm, Ops, Pooling, Role, Schema, Table};
    pub use diptych_trainer::step::{
        LabelSpec, Loss, LossInputs, Objective, Optimizer, WeightUpdate,
    };
    pub use diptych_trainer::{
        CustomSchedule, Evaluation, NewModel, OnProgress, Prepared, Task, TaskContext, TaskError,
    };
}

/// Fine-tuning, on the `tensorflow` or the `pjrt` engine. A [`trainer::Job`] trains one task or several, and
/// [`qa::QaTrainer`] serves a program with a loop of its own.
pub mod trainer {
    pub use diptych_trainer::step::{Example, Gradients, Label, StepReport};
    pub use diptych_trainer::{
        Batches, Error, Examples, Job, Mix, Outcome, Perturbation, Progress, Schedule, Sizing,
        Trainer, TrainingOptions,
    };
}

/// Texts, questions and predictions, read from files as users save them.
pub mod data {
    #[doc(hidden)]
    pub use diptych_data::is_panic_expected;
    pub use diptych_data::{
        Columns, Encoding, Error, GoldAnswer, Input, LabelledRecords, LabelledText, NullOdds,
        Place, PredictedTexts, Problem, QaDataset, QaExample, QaLayout, QaRecords, ReadOptions,
        Skipped, TaggedRecords, TaggedText, TextFormat, TextRecord, TextRecords, UnknownEncoding,
    };
}

/// A model for TensorFlow or for transformers, written with neither present.
pub mod export {
    pub use diptych_export::{Error, Exporter, Format};
}

/// Importing and inspecting models, their cache, and the engines' runtimes.
pub mod hub {
    pub use diptych_hub::runtime::{
        Origin as RuntimeOrigin, Runtime, RuntimeError, Status as RuntimeStatus,
    };
    pub use diptych_hub::{CachedModel, Error, Hub, ImportOptions, Inspection, cache_root};
}

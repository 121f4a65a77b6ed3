//! Extractive question answering over contexts of any length.

pub use diptych_qa::{
    Error, Prediction, Predictions, Progress, QaJob, QaOptions, QaTask, QaTrainer,
    QuestionAnswerer, Sentence, Span,
};

/// A training corpus from raw records: filtered, repaired, located, and with negatives.
pub mod corpus {
    pub use diptych_corpus::{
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
    pub use diptych_qa::metrics::{BestThreshold, Evaluation, Metric, Recall, Report, Scores};
}

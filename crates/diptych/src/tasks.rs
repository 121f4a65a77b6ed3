//! Classifying, matching, tagging and filling masks: a type that predicts, and a task to train, for each.
//! A [`Predictor`] is a model with whatever head it has, question answering included. [`EmbedTask`] trains an embedder,
//! and an [`Evaluator`] scores any of them.

pub use diptych_tasks::{
    Candidate, ClassWeights, Classification, Classifier, ClassifyTask, EmbedTask, EmbeddingLoss,
    EmbeddingRanker, Entity, Error, Evaluator, HeadKind, HeadOptions, MaskFiller, MaskedLmTask,
    MatchTask, Metrics, PredictOptions, Predictor, Ranked, RankedRecord, Ranker, ResolvedModel,
    Scores, TagScheme, TagTask, Tagger, Tagging,
};

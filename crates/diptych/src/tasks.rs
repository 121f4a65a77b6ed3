//! Classifying, matching, tagging and filling masks: a type that predicts, and a task to train, for each.
//! A [`Predictor`] is a model with whatever head it has, question answering included.

pub use diptych_tasks::{
    Candidate, Classification, Classifier, ClassifyTask, EmbeddingRanker, Entity, Error, HeadKind,
    HeadOptions, MaskFiller, MaskedLmTask, MatchTask, Metrics, PredictOptions, Predictor, Ranked,
    RankedRecord, Ranker, ResolvedModel, Scores, TagScheme, TagTask, Tagger, Tagging,
};

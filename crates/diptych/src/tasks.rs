//! Classifying, matching, tagging and filling masks: a type that predicts, and a task to train, for each.

pub use diptych_tasks::{
    Candidate, Classification, Classifier, ClassifyTask, Entity, Error, HeadOptions, MaskFiller,
    MaskedLmTask, MatchTask, Ranked, Scores, TagTask, Tagger, Tagging,
};

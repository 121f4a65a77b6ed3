//! Texts, questions and predictions, read from files as users save them.

#[doc(hidden)]
pub use diptych_data::is_panic_expected;
pub use diptych_data::{
    Columns, Encoding, Error, GoldAnswer, Input, LabelledRecords, LabelledText, NullOdds, Place,
    PredictedTexts, Problem, QaDataset, QaExample, QaLayout, QaRecords, ReadOptions, Skipped,
    TaggedRecords, TaggedText, TextFormat, TextRecord, TextRecords, UnknownEncoding,
};

//! Texts, questions and predictions, read from files as users save them.

pub use diptych_data::{
    Columns, DataSource, Encoding, Error, GoldAnswer, Input, LabelledRecords, LabelledText,
    NullOdds, OffsetUnit, Place, PredictedTexts, Problem, QaDataset, QaExample, QaLayout,
    QaRecords, ReadOptions, Skipped, TaggedRecords, TaggedText, TextFormat, TextRecord,
    TextRecords, UnknownEncoding, is_panic_expected, read_label_map,
};

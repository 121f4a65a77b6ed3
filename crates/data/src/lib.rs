//! Reads users' data files as records.
//!
//! Every reader takes an [`Input`], which undoes gzip, Parquet and text encodings. What cannot be
//! read in exactly one way is an [`Error`] that names the file, the line and the remedy.
//!
//! The modules are layers, each built on the one before: `bytes`, `text`, `lines`, `records` and `readers`.
//!
//! ```
//! use diptych_data::{Input, QaDataset};
//!
//! let csv = "ID;Question;Context;Answer\n7;Who rowed?;Ada rowed.;Ada\n";
//! let dataset = QaDataset::read(Input::reader("rows.csv", csv.as_bytes()))?;
//! assert_eq!(dataset.examples()[0].answers()[0].text(), "Ada");
//! # Ok::<(), diptych_data::Error>(())
//! ```

mod bytes;
mod encoding;
mod error;
mod excerpt;
mod input;
mod limits;
mod lines;
mod options;
mod readers;
mod records;
mod skipped;
mod source;
mod text;

pub use crate::bytes::is_panic_expected;
pub use encoding::{Encoding, UnknownEncoding};
pub use error::{Error, Place, Problem};
pub use excerpt::excerpt;
pub use input::Input;
pub use options::ReadOptions;
pub use readers::columns::{Columns, OffsetUnit};
#[doc(hidden)]
pub use readers::documents::{DocumentRecord, DocumentRecords};
pub use readers::groups::{TextGroup, TextGroups, holds_questions};
pub use readers::label_lists::LabelList;
pub use readers::label_map::read_label_map;
pub use readers::labelled::{LabelledRecords, LabelledText};
pub use readers::objects::read_objects;
pub use readers::qa::{
    GoldAnswer, NullOdds, PredictedTexts, QaDataset, QaExample, QaExamples, QaLayout, QaRecords,
};
pub use readers::tagged::{TaggedRecords, TaggedText};
pub use readers::texts::{TextRecord, TextRecords};
pub use records::field::parse_number;
pub use records::format::TextFormat;
pub use skipped::Skipped;
pub use source::DataSource;

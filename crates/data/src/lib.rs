//! Reads users' data files as records.
//!
//! Every reader takes an [`Input`], which undoes gzip, Parquet and text encodings. What cannot be
//! read in exactly one way is an [`Error`] that names the file, the line and the remedy.
//!
//! ```
//! use diptych_data::{Input, QaDataset};
//!
//! let csv = "ID;Question;Context;Answer\n7;Who rowed?;Ada rowed.;Ada\n";
//! let dataset = QaDataset::read(Input::reader("rows.csv", csv.as_bytes()))?;
//! assert_eq!(dataset.examples()[0].answers()[0].text(), "Ada");
//! # Ok::<(), diptych_data::Error>(())
//! ```

mod columns;
mod conll;
mod detect;
mod encoding;
mod error;
mod header;
mod headerless;
mod input;
mod json;
mod labelled;
mod limits;
mod lines;
mod options;
mod panics;
#[cfg(feature = "parquet")]
mod parquet;
mod python;
mod qa;
mod record;
mod records;
mod skipped;
mod splitter;
mod stream;
mod table;
mod tagged;
mod text;
mod utf16;
mod value;

pub use columns::Columns;
pub use encoding::{Encoding, UnknownEncoding};
pub use error::{Error, Place, Problem};
pub use input::Input;
pub use labelled::{LabelledRecords, LabelledText};
pub use options::ReadOptions;
pub use qa::{GoldAnswer, NullOdds, PredictedTexts, QaDataset, QaExample, QaLayout, QaRecords};
pub use skipped::Skipped;
pub use tagged::{TaggedRecords, TaggedText};
pub use text::{TextFormat, TextRecord, TextRecords};
#[doc(hidden)]
pub use {error::excerpt, labelled::parse_number, panics::is_panic_expected, qa::QaExamples};

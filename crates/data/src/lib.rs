//! Reads users' data files as records.
//!
//! Every reader takes an [`Input`], which undoes gzip, byte-order marks and UTF-16. What cannot be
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

mod error;
mod header;
mod input;
mod lines;
mod qa;
mod record;
mod table;
mod text;
mod utf16;

pub use error::{Error, Place, Problem};
pub use input::Input;
pub use qa::{GoldAnswer, NullOdds, PredictedTexts, QaDataset, QaExample, QaLayout, QaRecords};
pub use text::{TextFormat, TextRecord, TextRecords};

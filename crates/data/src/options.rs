//! What a user may say about any file, whatever it holds.

use serde::Serialize;

use crate::encoding::Encoding;

/// How files are decoded, and what becomes of a bad record.
///
/// ```
/// use diptych_data::{Input, ReadOptions, TextRecords};
///
/// let lines = "{\"text\": \"Snow fell.\"}\n{\"text\": \n";
/// let input = Input::reader("a.jsonl", lines.as_bytes()).options(&ReadOptions::new().skip_invalid(true));
/// let skipped = input.skipped();
/// assert_eq!((TextRecords::open(input)?.count(), skipped.count()), (1, 1));
/// # Ok::<(), diptych_data::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize)]
#[must_use]
pub struct ReadOptions {
    pub(crate) encoding: Option<Encoding>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) skip_invalid: bool,
}

impl ReadOptions {
    /// The encoding is as the file shows, and a bad record is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// The encoding of a file that has no byte-order mark and is not plainly UTF-8.
    pub fn encoding(self, encoding: Encoding) -> Self {
        Self { encoding: Some(encoding), ..self }
    }

    /// Whether a bad record is left out, with a warning that names it. A file with no good record is
    /// still an error, and so is damage that hides where the next record starts.
    pub fn skip_invalid(self, skip_invalid: bool) -> Self {
        Self { skip_invalid, ..self }
    }
}

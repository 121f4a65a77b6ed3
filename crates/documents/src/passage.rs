//! The unit of search: a piece of a document that knows where it came from.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::plain::Plain;
use crate::source_map::{self, Location, Step};

/// A few sentences or paragraphs of a document. Indexes hold its JSON, so every form of it must stay readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    pub(crate) text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) headings: Vec<String>,
    pub(crate) map: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) record: Option<Record>,
}

/// What a passage's record holds beside its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
    /// The line of the file that it starts on, or its row in a Parquet file, counted from 1.
    pub line: usize,
    /// Its own id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its title on one line, shortened as a heading is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its other fields, as far as they fit in 4 KiB of JSON.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

impl Passage {
    /// The source's own characters, line ends and spaces included, less markup and with entities and escapes
    /// decoded. It is empty only in a record's passage that exists for the sake of its title.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The headings above it, outermost first and each on one line. A record's title is its heading.
    pub fn headings(&self) -> &[String] {
        &self.headings
    }

    /// The record that it is from, in a file of records.
    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Where these bytes of [`Self::text`] are in the source. The location covers any markup between them.
    pub fn locate(&self, bytes: Range<usize>) -> Location {
        let location = source_map::locate(&self.map, &self.text, bytes);
        Location { line: self.record().map_or(location.line, |record| record.line), ..location }
    }

    /// The text as models and search terms see it.
    pub fn plain(&self) -> Plain {
        Plain::new(&self.text)
    }
}

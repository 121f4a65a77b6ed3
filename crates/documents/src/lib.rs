//! Reads folders of text, Markdown, HTML and records as passages.
//!
//! [`find_files`] lists what a folder holds, and [`read_passages`] reads one file. A reader in `formats` takes
//! the file's text out of its markup, as blocks and headings. `cutting` turns those into [`Passage`]s, each of
//! which can say where any part of its text is in the file.
//!
//! ```
//! use diptych_documents::{Format, ReadSettings, read_passages};
//!
//! let folder = tempfile::tempdir()?;
//! let (path, source) = (folder.path().join("crew.md"), "# Crew\n\nAda *rowed* home.\n");
//! std::fs::write(&path, source)?;
//! let passage = read_passages(&path, Format::Markdown, &ReadSettings::default())?.next().unwrap()?;
//! assert_eq!((passage.headings(), passage.text()), (&["Crew".to_owned()][..], "Ada rowed home."));
//! assert_eq!(&source[passage.locate(0..14).bytes], "Ada *rowed* home");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cutting;
mod document;
mod error;
mod format;
mod formats;
mod globs;
mod passage;
mod plain;
mod reading;
mod size;
mod source_map;
mod walk;

pub use cutting::MAX_HEADING_BYTES;
pub use error::Error;
pub use format::Format;
pub use passage::{Passage, Record};
pub use plain::Plain;
pub use reading::{
    DEFAULT_PASSAGE_WORDS, MAX_PASSAGE_WORDS, Passages, ReadSettings, read_passages,
};
pub use size::MAX_BYTES_PER_WORD;
pub use source_map::Location;
pub use walk::{Found, FoundFile, Unreadable, WalkOptions, find_files};

//! What an update has done.

use serde::{Serialize, Serializer};

/// How far an update has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexProgress {
    /// The new and changed files that have been read.
    pub files_done: usize,
    /// All the new and changed files.
    pub files_total: usize,
    /// The passages that have been taken from them.
    pub passages: usize,
}

/// What an index holds after an update, and what the update changed. In JSON every field is a count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IndexReport {
    /// The files in the index.
    pub files: usize,
    /// The passages in the index.
    pub passages: usize,
    /// The files that are new to it.
    pub added: usize,
    /// The files that were read again, because they or the settings had changed.
    pub changed: usize,
    /// The files that it no longer has.
    pub removed: usize,
    /// The files that stayed as they were.
    pub unchanged: usize,
    #[serde(serialize_with = "count")]
    unreadable: Vec<UnreadableFile>,
    /// The invalid records that were skipped, in the files that were read.
    pub skipped_records: usize,
    /// The passages that went through the embedder. The others kept a vector from before.
    pub embedded: usize,
}

/// A file or a folder that was left out, because it could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnreadableFile {
    /// Its name, as a hit would have it.
    pub source: String,
    /// The cause, and what to do about it.
    pub reason: String,
}

impl IndexReport {
    /// The files that could not be read. A warning is logged for each.
    pub fn unreadable_files(&self) -> &[UnreadableFile] {
        &self.unreadable
    }

    pub(super) fn note_unreadable(&mut self, source: String, reason: impl ToString) {
        let reason = reason.to_string();
        log::warn!("{source} is left out: {}", reason.replace("\nhelp: ", "; "));
        self.unreadable.push(UnreadableFile { source, reason });
    }
}

fn count<S: Serializer>(files: &[UnreadableFile], serializer: S) -> Result<S::Ok, S::Error> {
    files.len().serialize(serializer)
}

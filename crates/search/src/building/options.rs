//! The options for building an index, and how they combine with those that it remembers.

use std::path::{Path, PathBuf};

use diptych_data::{Columns, ReadOptions};
use diptych_documents::{DEFAULT_PASSAGE_WORDS, ReadSettings, WalkOptions};
use diptych_encoder::EncoderOptions;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::{Error, Result};
use crate::store::catalog::{Catalog, Reading, Walking};

/// Raise this when a file would give other passages than before. The next update then reads every file again.
const CUTTING_REVISION: u32 = 1;

/// How to build an index, or to bring one up to date.
///
/// An index remembers these options, but for [`encoder`](Self::encoder) and [`rebuild`](Self::rebuild). What is not
/// set here stays as it was in the last run.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct IndexOptions {
    pub(super) encoder: EncoderOptions,
    pub(super) embedder: Option<PathBuf>,
    pub(super) query_prompt: Option<String>,
    pub(super) document_prompt: Option<String>,
    pub(super) rebuild: bool,
    reading: ReadOptions,
    skip_invalid: Option<bool>,
    columns: Columns,
    title_column: Option<String>,
    passage_words: Option<usize>,
    hidden: Option<bool>,
    no_ignore: Option<bool>,
    globs: Option<Vec<String>>,
}

impl IndexOptions {
    /// Options with nothing set. A new index is then lexical, and needs no model.
    pub fn new() -> Self {
        Self::default()
    }

    /// The model that gives each passage a vector. An index that has another embedder refuses it.
    pub fn embedder(self, handle: impl AsRef<Path>) -> Self {
        Self { embedder: Some(handle.as_ref().into()), ..self }
    }

    /// The embedder's engine, device, precision and threads, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// The text before each query that is embedded, in place of the model's own `query` prompt.
    pub fn query_prompt(self, prompt: impl Into<String>) -> Self {
        Self { query_prompt: Some(prompt.into()), ..self }
    }

    /// The text before each passage that is embedded, in place of the model's own `document` prompt.
    pub fn document_prompt(self, prompt: impl Into<String>) -> Self {
        Self { document_prompt: Some(prompt.into()), ..self }
    }

    /// The encoding of files that are not UTF-8, and whether invalid records are skipped.
    pub fn reading(self, reading: ReadOptions) -> Self {
        Self { reading, ..self }
    }

    /// Whether invalid records are skipped. Unlike [`Self::reading`], this can also turn that off in an index that has it on.
    pub fn skip_invalid(self, skip_invalid: bool) -> Self {
        Self { skip_invalid: Some(skip_invalid), ..self }
    }

    /// The columns or keys that hold a record's text and its id.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// The column or key that holds a record's title.
    pub fn title_column(self, column: impl Into<String>) -> Self {
        Self { title_column: Some(column.into()), ..self }
    }

    /// The most words in a passage, where a Chinese character counts as half of one: 200, and at most 100,000.
    pub fn passage_words(self, words: usize) -> Self {
        Self { passage_words: Some(words), ..self }
    }

    /// Whether hidden files and folders are read: false.
    pub fn hidden(self, hidden: bool) -> Self {
        Self { hidden: Some(hidden), ..self }
    }

    /// Whether files are read even if an ignore file, such as `.gitignore`, names them: false.
    pub fn no_ignore(self, no_ignore: bool) -> Self {
        Self { no_ignore: Some(no_ignore), ..self }
    }

    /// Patterns that choose the files of a folder, as in `.gitignore`. One that starts with `!` leaves files out.
    pub fn globs(self, globs: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { globs: Some(globs.into_iter().map(Into::into).collect()), ..self }
    }

    /// Whether to start afresh, with none of the index's passages or vectors: false. That mends a damaged index, or gives
    /// one another embedder. With no paths it keeps the index's settings, and with paths it has only those set here.
    /// The old index is searched until the new one is finished.
    pub fn rebuild(self, rebuild: bool) -> Self {
        Self { rebuild, ..self }
    }

    pub(super) fn has_record_settings(&self) -> bool {
        self.columns != Columns::new() || self.title_column.is_some()
    }

    /// What a rebuild builds upon: the settings of the `last` catalog if it `keeps_paths` too, and otherwise nothing.
    pub(super) fn kept_by_rebuild(&self, last: Catalog, keeps_paths: bool) -> Catalog {
        let Catalog { walking, reading, embedder, .. } = last;
        if keeps_paths {
            return Catalog { walking, reading, embedder, ..Catalog::default() };
        }
        let loses_embedder = embedder.is_some() && self.embedder.is_none();
        let loses_globs = !walking.globs.is_empty() && self.globs.is_none();
        for (_, what) in
            [(loses_embedder, "embedder"), (loses_globs, "globs")].iter().filter(|it| it.0)
        {
            log::warn!(
                "a rebuild that is given paths forgets the index's {what}; give no paths to keep every setting"
            );
        }
        Catalog::default()
    }

    pub(super) fn walking_after(&self, last: &Walking) -> Walking {
        Walking {
            hidden: self.hidden.unwrap_or(last.hidden),
            no_ignore: self.no_ignore.unwrap_or(last.no_ignore),
            globs: self.globs.as_ref().unwrap_or(&last.globs).clone(),
        }
    }

    pub(super) fn reading_after(&self, last: &Reading) -> Reading {
        let last_words = Some(last.passage_words).filter(|&words| words > 0);
        let passage_words = self.passage_words.or(last_words).unwrap_or(DEFAULT_PASSAGE_WORDS);
        // `ReadOptions` has the first two fields of `Reading`, under the same names.
        let Reading { encoding, skip_invalid, .. } = overlaid(last, &self.reading);
        Reading {
            columns: overlaid(&last.columns, &self.columns),
            title_column: self.title_column.clone().or_else(|| last.title_column.clone()),
            passage_words,
            revision: CUTTING_REVISION,
            encoding,
            skip_invalid: self.skip_invalid.unwrap_or(skip_invalid),
        }
    }
}

/// `last` with each field that `given` sets. These options show their fields only as JSON.
fn overlaid<T: Serialize + DeserializeOwned>(last: &T, given: &impl Serialize) -> T {
    let (mut fields, given) = (json!(last), json!(given));
    for (name, value) in given.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
        fields[name] = value.clone();
    }
    serde_json::from_value(fields).expect("the given fields have the types of the last ones")
}

pub(super) fn walk_options(walking: &Walking) -> WalkOptions {
    let Walking { hidden, no_ignore, globs } = walking.clone();
    WalkOptions { hidden, no_ignore, globs }
}

pub(super) fn read_settings(reading: &Reading) -> Result<ReadSettings> {
    let Reading { encoding, skip_invalid, columns, title_column, passage_words, .. } =
        reading.clone();
    let mut reading = ReadOptions::new().skip_invalid(skip_invalid);
    if let Some(name) = encoding {
        let unknown = |_| Error::setting(format!("{name} is not a known encoding"), "name another");
        reading = reading.encoding(name.parse().map_err(unknown)?);
    }
    let settings = ReadSettings { reading, columns, title_column, passage_words };
    settings.check()?;
    Ok(settings)
}

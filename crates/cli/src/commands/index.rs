use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::data::{Columns, TextFormat};
use diptych::search::{Error, IndexOptions, IndexProgress, SearchOptions};

use crate::notices::Progress;
use crate::options::engine::InferenceArgs;
use crate::options::reading::{FORMATS, ReadArgs};
use crate::options::{one_of, refuse_flags, set, set_each};
use crate::stdout;

const FILES: &str = "Choosing files";
const RECORDS: &str = "Columns of records, by name or by number from 1";
const VECTORS: &str = "Vectors";

#[derive(Args)]
#[command(mut_arg("skip_invalid", |arg| arg.help("Skip invalid records with a warning, instead of leaving their whole file out")))]
pub struct Index {
    /// The folders and files to index: text, Markdown, HTML, and records in JSON, CSV, TSV or Parquet. The index mirrors them, so a PATH that is left out is removed from it [default: those of the last run]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The index's folder. An index that is already there is updated, and keeps each setting that is not given again
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Build the index anew, which mends it or changes its embedder. It keeps its settings only if no PATH is given
    #[arg(long)]
    rebuild: bool,
    /// The maximum length of a passage, in words; a Chinese character counts as half of one [default: 200]
    #[arg(long, value_name = "N")]
    passage_words: Option<NonZeroUsize>,
    /// Index only the files that match this pattern, as in '*.md', or with `!` those that do not; repeat it for several. '' forgets the patterns of earlier runs
    #[arg(long, value_name = "GLOB", help_heading = FILES)]
    glob: Vec<String>,
    /// Index hidden files and folders too
    #[arg(long, value_name = "BOOL", help_heading = FILES, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hidden: Option<bool>,
    /// Index the files that .gitignore, .ignore and .diptychignore list too
    #[arg(long, value_name = "BOOL", help_heading = FILES, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    no_ignore: Option<bool>,
    #[command(flatten)]
    reading: ReadArgs,
    #[command(flatten)]
    columns: RecordColumnArgs,
    /// A model that embeds each passage, so that a search matches meaning as well as words: a folder, an archive, a URL, or ORG/NAME[@REVISION] on huggingface.co [default: none]
    #[arg(long, value_name = "HANDLE", help_heading = VECTORS)]
    embedder: Option<PathBuf>,
    /// Put this before each query that is embedded, such as "query: " [default: the model's]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = VECTORS)]
    query_prompt: Option<String>,
    /// Put this before each passage that is embedded, such as "passage: " [default: the model's]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = VECTORS)]
    document_prompt: Option<String>,
    #[command(flatten)]
    inference: InferenceArgs,
}

#[derive(Args)]
struct RecordColumnArgs {
    /// The column that holds a record's text [default: text, content, body or another usual name]
    #[arg(long, value_name = "COLUMN", help_heading = RECORDS)]
    text_column: Option<String>,
    /// The column that holds a record's title, which is its heading [default: title]
    #[arg(long, value_name = "COLUMN", help_heading = RECORDS)]
    title_column: Option<String>,
    /// The column that holds a record's id, which its hits and answers repeat [default: id, _id, doc_id or another usual name]
    #[arg(long, value_name = "COLUMN", help_heading = RECORDS)]
    id_column: Option<String>,
    /// Whether a table's first row is a header that names its columns [default: detected]
    #[arg(long, value_name = "BOOL", help_heading = RECORDS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// The format of the files of records, which plain text files then are too [default: detected from their names]
    #[arg(long, value_name = "FORMAT", help_heading = RECORDS)]
    #[arg(value_parser = one_of(FORMATS.into_iter().filter(|&(name, _)| name != "conll")))]
    input_format: Option<TextFormat>,
}

impl RecordColumnArgs {
    fn columns(&self) -> Columns {
        let mut columns = set(Columns::new(), self.text_column.as_ref(), Columns::text);
        columns = set(columns, self.id_column.as_ref(), Columns::id);
        set(set(columns, self.header, Columns::header), self.input_format, Columns::format)
    }
}

impl Index {
    pub fn run(self, offline: bool) -> Result<()> {
        let options = self.options(offline)?;
        if let Some(flag) = self.inference.given_for_models().next()
            && !self.has_embedder()?
        {
            refuse_flags([flag], "an index without an embedder")?;
        }
        let mut progress = None;
        let show = move |state: IndexProgress| {
            progress
                .get_or_insert_with(|| Progress::detailed("files", state.files_total))
                .set_detailed(state.files_done, &format!("{} passages", state.passages));
        };
        stdout::json_lines([options.build_with_progress(&self.paths, &self.out, show)?])
    }

    fn has_embedder(&self) -> Result<bool> {
        // A rebuild that is given paths forgets the embedder.
        if self.embedder.is_some() || self.rebuild && !self.paths.is_empty() {
            return Ok(self.embedder.is_some());
        }
        match SearchOptions::new().lexical_only(true).open(&self.out) {
            Err(Error::NoIndex { .. }) => Ok(false),
            // A damaged index cannot be asked, and can still be rebuilt.
            Err(Error::Damaged { .. }) if self.rebuild => Ok(true),
            searcher => Ok(searcher?.has_vectors()),
        }
    }

    fn options(&self, offline: bool) -> Result<IndexOptions> {
        let encoder = self.inference.apply(offline)?;
        let mut options = IndexOptions::new().encoder(encoder).rebuild(self.rebuild);
        set_each!(options, self: passage_words, hidden, no_ignore);
        if !self.glob.is_empty() {
            options = options.globs(self.glob.iter().filter(|glob| !glob.is_empty()));
        }
        options = options.reading(self.reading.options()).columns(self.columns.columns());
        options = set(options, self.reading.skip_invalid, IndexOptions::skip_invalid);
        options = set(options, self.columns.title_column.as_ref(), IndexOptions::title_column);
        options = set(options, self.embedder.as_ref(), IndexOptions::embedder);
        options = set(options, self.query_prompt.as_ref(), IndexOptions::query_prompt);
        Ok(set(options, self.document_prompt.as_ref(), IndexOptions::document_prompt))
    }
}

use std::io::stdout;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use diptych::data::{Columns, TextFormat};
use diptych::search::Hit;
use serde::Serialize;

use crate::options::engine::InferenceArgs;
use crate::options::reading::{FORMATS, ReadArgs, check_exists};
use crate::options::search::{SearchArgs, check_query, passage_count};
use crate::options::texts::progress_through;
use crate::options::{one_of, refuse_flags, set};
use crate::stdout;

const COLUMNS: &str = "Columns, by name or by number from 1";

#[derive(Args)]
#[command(group(ArgGroup::new("queries").args(["query", "input"]).required(true)))]
pub struct Search {
    /// The index to search, which `diptych index` builds
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// What to search for. It is plain text, so quotes, AND and other operators have no special meaning
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["encoding", "skip_invalid", "text_column", "id_column", "header", "input_format"])]
    query: Option<String>,
    /// A file with a query on each line, records with the column `query`, `question` or `text`, or questions in SQuAD's format; `-` is standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The number of passages to list for each query
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = passage_count())]
    top_k: usize,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    reading: ReadArgs,
    /// The column that holds the query [default: query, question or text]
    #[arg(long, value_name = "COLUMN", help_heading = COLUMNS)]
    text_column: Option<String>,
    /// The column that holds each query's id, which its hits repeat as `query_id` [default: id, qid or query_id]
    #[arg(long, value_name = "COLUMN", help_heading = COLUMNS)]
    id_column: Option<String>,
    /// Whether a table's first row is a header that names its columns [default: detected]
    #[arg(long, value_name = "BOOL", help_heading = COLUMNS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    header: Option<bool>,
    /// The format of --input [default: detected from its name or its first lines]
    #[arg(long, value_name = "FORMAT", help_heading = COLUMNS)]
    #[arg(value_parser = one_of(FORMATS.into_iter().filter(|&(name, _)| name != "conll")))]
    input_format: Option<TextFormat>,
    #[command(flatten)]
    inference: InferenceArgs,
}

/// A hit of the only query, as a file of queries would give it.
#[derive(Serialize)]
struct Line<'a> {
    query_index: usize,
    #[serde(flatten)]
    hit: &'a Hit,
}

impl Search {
    pub fn run(self, offline: bool) -> Result<()> {
        self.query.iter().try_for_each(|query| check_query(query, "query"))?;
        let encoder = self.inference.apply(offline)?.keep_packed_weights(self.input.is_none());
        self.input.iter().try_for_each(|file| check_exists(file))?;
        let searcher = self.search.options(encoder).open(&self.index)?;
        if !self.search.runs_a_model(&searcher) {
            refuse_flags(self.inference.given_for_models(), "a search that runs no model")?;
        }
        let Some(file) = &self.input else {
            let hits = searcher.search(&self.query.unwrap_or_default(), self.top_k)?;
            if hits.is_empty() {
                log::info!("no passage has a word of the query");
            }
            return stdout::json_lines(hits.iter().map(|hit| Line { query_index: 0, hit }));
        };
        let mut columns = set(Columns::new(), self.text_column, Columns::text);
        columns =
            set(set(columns, self.id_column, Columns::id), self.input_format, Columns::format);
        columns = set(columns, self.header, Columns::header);
        let input = self.reading.input(file);
        let progress = progress_through(Some(&input), "queries", None);
        Ok(searcher.search_to_writer(input, stdout(), &columns, self.top_k, progress)?)
    }
}

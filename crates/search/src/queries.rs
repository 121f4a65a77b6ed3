//! Searches for each query of a file or a pipe, in flat memory.

use std::io::Write;

use diptych_data::{Columns, Input, QaExample, QaExamples};
use diptych_stream::{BatchLimits, Batches, Record, arrivals, push_json_line, write_lines};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::hit::Hit;
use crate::searcher::Searcher;
use crate::snapshot::{MAX_QUERY_BYTES, check_count};

/// Enough queries to fill a pass of the embedder, and few enough that their hits take little memory.
const BATCH: BatchLimits =
    BatchLimits { token_budget: 4096, record_tokens: usize::MAX, records: 32, grows: false };

struct Query(QaExample);

impl Record for Query {
    fn size(&self) -> usize {
        self.0.question().len()
    }
}

/// A hit's `id` is its record's, so the query's has another name.
#[derive(Serialize)]
struct Line<'a> {
    query_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    query_id: Option<&'a str>,
    #[serde(flatten)]
    hit: &'a Hit,
}

impl Searcher {
    /// Searches for each query of `input`, and writes a JSON line for each of its best `top_k` hits. A line has
    /// `query_index`, `query_id` if the query has an id, and then the fields of a [`Hit`].
    ///
    /// The input has a query on each line, records with the field `query`, `question` or `text`, or questions in any
    /// layout that question answering reads. Each query of a [live input](Input::is_live) is answered as soon as it
    /// has come. `on_progress` takes the queries that are done.
    pub fn search_to_writer(
        &self,
        input: impl Into<Input>,
        mut writer: impl Write,
        columns: &Columns,
        top_k: usize,
        mut on_progress: impl FnMut(usize),
    ) -> Result<()> {
        check_count(top_k)?;
        let input = input.into();
        let is_live = input.is_live();
        let queries = QaExamples::open_questions(input, &columns.clone().without_labels())?;
        let queries = queries.with_question_limit(MAX_QUERY_BYTES).refusing_none();
        let queries = queries.map(|query| query.map(Query).map_err(Error::from));
        let mut done = 0;
        for batch in Batches::new(arrivals(queries, is_live, Query::size)?, BATCH) {
            let batch = batch?;
            let texts = Vec::from_iter(batch.iter().map(|query| query.0.question()));
            let mut lines = Vec::new();
            for (Query(query), hits) in batch.iter().zip(self.search_many(&texts, top_k)?) {
                let query_index = query.index().unwrap_or(done);
                let query_id = query.has_own_id().then(|| query.id());
                for hit in &hits {
                    push_json_line(&mut lines, &Line { query_index, query_id, hit })
                        .expect("a hit has string keys, and memory takes every write");
                }
                done += 1;
            }
            write_lines(&mut writer, &lines)?;
            on_progress(done);
        }
        Ok(())
    }
}

//! The stream: chunks of records go to the workers, and their rows are cut into batches.

use std::collections::VecDeque;
use std::fmt;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::in_order::InOrder;
use crate::pipeline::Pipeline;
use crate::report::Report;
use crate::rows::{Chunk, Layout, Recipe, Row};

/// A chunk ends at this much text: enough to outweigh the hand-over, little enough that results come steadily.
pub const CHUNK_BYTES: usize = 128 << 10;

/// An iterator of [`Batch`]es, which are made ahead on other threads. Dropping it stops them.
///
/// It ends after its first error, having given every row before that. At the end of the input it logs a warning for
/// each kind of record that was cut or dropped.
pub struct Batches {
    /// `None` once the input has ended.
    chunks: Option<InOrder<(Chunk, Result<()>)>>,
    rows: VecDeque<Row>,
    failure: Option<Error>,
    name: String,
    layout: Layout,
    batch_size: usize,
    is_eager: bool,
    rows_given: usize,
    report: Report,
}

impl Batches {
    /// Starts on the `records` of the input called `name`.
    pub(crate) fn start<R: Recipe, E: Into<Error>>(
        pipeline: &Pipeline,
        name: String,
        recipe: R,
        records: impl Iterator<Item = Result<R::Record, E>> + Send + 'static,
    ) -> Result<Self> {
        let Pipeline { batch_size, threads, prefetch, is_eager, .. } = *pipeline;
        for (name, value) in [("batch_size", batch_size), ("threads", threads)] {
            if value == 0 {
                return Err(Error::ZeroSetting { name });
            }
        }
        let layout = recipe.layout();
        // A vocabulary that cannot pad is refused before any work.
        Batch::new(&layout, &[], 0)?;
        let work = move |(first_record, records, reading): (usize, Vec<R::Record>, Result<()>)| {
            let mut chunk = Chunk { first_record, ..Chunk::default() };
            let outcome = recipe.make_rows(&records, &mut chunk).and(reading);
            (chunk, outcome)
        };
        let records = records.map(|record| record.map_err(Into::into));
        let chunks = InOrder::map(in_chunks::<R>(records, batch_size), threads, prefetch, work)
            .map_err(|cause| Error::Threads { cause })?;
        Ok(Self {
            chunks: Some(chunks),
            rows: VecDeque::new(),
            failure: None,
            name,
            layout,
            batch_size,
            is_eager,
            rows_given: 0,
            report: Report::default(),
        })
    }

    /// The same stream, but an empty input gives a batch of no rows, which shows the names and shapes.
    #[doc(hidden)]
    pub fn never_empty(mut self) -> impl Iterator<Item = Result<Batch>> + Send {
        let first = self.next().unwrap_or_else(|| Batch::new(&self.layout, &[], 0));
        std::iter::once(first).chain(self)
    }

    fn fill(&mut self) {
        let wanted = if self.is_eager { 1 } else { self.batch_size };
        while let Some(chunks) = self.chunks.as_mut().filter(|_| self.rows.len() < wanted) {
            let outcome = match chunks.next() {
                Some((chunk, outcome)) => {
                    self.rows.extend(chunk.rows);
                    self.report.extend(chunk.report);
                    chunk.skipped.iter().for_each(|error| self.report.skip(error));
                    outcome
                }
                None => self.finish(),
            };
            if let Err(error) = outcome {
                (self.chunks, self.failure) = (None, Some(error));
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.chunks = None;
        self.report.warn(&self.layout);
        if self.report.records == 0 {
            log::warn!("{} has no records", self.name);
        } else if self.rows_given + self.rows.len() == 0 {
            return Err(Error::NothingLeft { file: self.name.clone() });
        }
        Ok(())
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill();
        if self.rows.is_empty() {
            return self.failure.take().map(Err);
        }
        let rows = Vec::from_iter(self.rows.drain(..self.rows.len().min(self.batch_size)));
        let batch = Batch::new(&self.layout, &rows, self.rows_given);
        self.rows_given += rows.len();
        Some(batch)
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("input", &self.name).finish_non_exhaustive()
    }
}

/// Up to `most` records at a time, with the number before them, and the error that ended them if one did.
fn in_chunks<R: Recipe>(
    records: impl Iterator<Item = Result<R::Record>>,
    most: usize,
) -> impl Iterator<Item = (usize, Vec<R::Record>, Result<()>)> {
    let (mut records, mut count) = (Some(records), 0);
    std::iter::from_fn(move || {
        let (mut chunk, mut bytes, mut outcome) = (Vec::new(), 0, Ok(()));
        while chunk.len() < most && bytes < CHUNK_BYTES {
            match records.as_mut()?.next() {
                Some(Ok(record)) => {
                    bytes += R::size(&record);
                    chunk.push(record);
                }
                end => {
                    (records, outcome) = (None, end.transpose().map(drop));
                    break;
                }
            }
        }
        count += chunk.len();
        Some((count - chunk.len(), chunk, outcome))
    })
}

//! Gathers passages into segments, and writes each full one on a thread of its own while the next fills.

use std::collections::VecDeque;
use std::path::Path;
use std::thread::{Scope, ScopedJoinHandle};

use diptych_documents::Passage;

use super::embedding::Embedding;
use crate::error::{Error, Result};
use crate::hit::model_text;
use crate::store::catalog::{Run, SegmentEntry};
use crate::store::segment::Segment;
use crate::store::segment_writer::{Draft, FULL_WEIGHT};

/// Each writer holds a segment in memory, so more would take indexing past a gigabyte.
const MOST_WRITERS: usize = 3;

pub(super) struct Sink<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    dir: &'env Path,
    pub embedding: Option<Embedding<'env>>,
    draft: Draft,
    writers: VecDeque<ScopedJoinHandle<'scope, Result<SegmentEntry>>>,
    written: Vec<SegmentEntry>,
}

impl<'scope, 'env> Sink<'scope, 'env> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        dir: &'env Path,
        first_number: u64,
        embedding: Option<Embedding<'env>>,
    ) -> Self {
        let draft = Draft::new(first_number);
        Self { scope, dir, embedding, draft, writers: VecDeque::new(), written: Vec::new() }
    }

    /// The weight of the segment that is filling.
    pub fn weight(&self) -> usize {
        self.draft.weight
    }

    /// Adds a new passage, and its row to `runs`.
    pub fn push(&mut self, passage: &Passage, runs: &mut Vec<Run>) -> Result<()> {
        if let Some(embedding) = &mut self.embedding {
            embedding.push(model_text(passage), &mut self.draft.vectors)?;
        }
        let json = serde_json::to_vec(passage).expect("a passage has string keys");
        // A clone has no spare capacity, which could otherwise double a draft's memory.
        self.draft.push(json.clone(), &[]);
        self.note_row(runs)
    }

    /// Adds a passage and its vector from an older `segment`, and its new row to `runs`.
    pub fn copy(&mut self, segment: &Segment, row: u32, runs: &mut Vec<Run>) -> Result<()> {
        self.draft.push(segment.passage_json(row)?, segment.vector(row));
        self.note_row(runs)
    }

    /// The segments that were written, and the embedding, which has work left after the commit.
    pub fn finish(mut self) -> Result<(Vec<SegmentEntry>, Option<Embedding<'env>>)> {
        if self.draft.rows() > 0 {
            self.start_writing()?;
        }
        self.wait_for_writers(0)?;
        Ok((self.written, self.embedding))
    }

    fn note_row(&mut self, runs: &mut Vec<Run>) -> Result<()> {
        let (number, end) = (self.draft.number, self.draft.rows());
        match runs.last_mut() {
            Some(Run(segment, _, last)) if *segment == number && *last + 1 == end => *last = end,
            _ => runs.push(Run(number, end - 1, end)),
        }
        if self.draft.weight >= FULL_WEIGHT { self.start_writing() } else { Ok(()) }
    }

    fn start_writing(&mut self) -> Result<()> {
        if let Some(embedding) = &mut self.embedding {
            embedding.flush(&mut self.draft.vectors)?;
        }
        self.wait_for_writers(rayon::current_num_threads().min(MOST_WRITERS) - 1)?;
        let next = Draft::new(self.draft.number + 1);
        let (draft, dir) = (std::mem::replace(&mut self.draft, next), self.dir);
        let writer = std::thread::Builder::new().spawn_scoped(self.scope, move || draft.write(dir));
        self.writers.push_back(writer.map_err(Error::io("write", dir))?);
        Ok(())
    }

    /// Waits until only `count` writers are left.
    fn wait_for_writers(&mut self, count: usize) -> Result<()> {
        for writer in self.writers.drain(..self.writers.len().saturating_sub(count)) {
            self.written.push(writer.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?);
        }
        Ok(())
    }
}

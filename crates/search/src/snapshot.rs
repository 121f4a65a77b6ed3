//! An index as one update left it, and the search of it that needs no model.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use crate::embedder::EmbedderRecord;
use crate::error::{Error, Result};
use crate::hit::{Hit, Signals};
use crate::retrieval::best::Address;
use crate::retrieval::dense::DenseScores;
use crate::retrieval::lexical::{LexicalScores, Statistics};
use crate::retrieval::live::{LiveRun, LiveSegment};
use crate::scoring::{CANDIDATES, fuse};
use crate::sources::Sources;
use crate::store::catalog::{Catalog, SegmentEntry};
use crate::store::manifest::Manifest;
use crate::store::segment::Segment;

/// The most hits of one search.
pub const MAX_TOP_K: usize = 1000;
/// The most bytes in a query.
pub const MAX_QUERY_BYTES: usize = 16 << 10;

/// An index as one update left it. Later updates do not disturb it.
pub struct Snapshot {
    pub(crate) manifest: Manifest,
    embedder: Option<EmbedderRecord>,
    sources: Sources,
    passage_count: usize,
    segments: Vec<LiveSegment>,
    statistics: Statistics,
}

/// Refuses a query that is blank or too long, and a `count` of hits that is 0 or too many.
pub fn check_query(query: &str, count: usize) -> Result<()> {
    if query.len() > MAX_QUERY_BYTES {
        Err(Error::QueryTooLong { bytes: query.len(), most: MAX_QUERY_BYTES })
    } else if query.trim().is_empty() {
        Err(Error::EmptyQuery)
    } else {
        check_count(count)
    }
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    let problem = || format!("{count} passages are asked for, and a search gives 1 to {MAX_TOP_K}");
    match count {
        1..=MAX_TOP_K => Ok(()),
        _ => Err(Error::setting(problem(), "ask for a number in that range")),
    }
}

impl Snapshot {
    /// The segments that it shares with an `earlier` snapshot are not opened again.
    pub(crate) fn open(dir: &Path, manifest: Manifest, earlier: Option<&Self>) -> Result<Self> {
        let catalog = Catalog::read(dir, manifest)?;
        let dimensions = catalog.embedder.as_ref().map_or(0, EmbedderRecord::dimensions);
        let open = |entry: &SegmentEntry| {
            let mut open = earlier.iter().flat_map(|it| &it.segments).map(|live| &live.segment);
            match open.find(|segment| segment.entry == *entry) {
                Some(segment) => Ok(Arc::clone(segment)),
                None => Segment::open(dir, entry, dimensions).map(Arc::new),
            }
        };
        let segments = catalog.segments.par_iter().map(open).collect::<Result<Vec<_>>>()?;

        let (mut runs, mut first_order) = (HashMap::<u64, Vec<LiveRun>>::new(), 0);
        for (source, entry) in catalog.sources.iter().enumerate() {
            for run in &entry.runs {
                let live = LiveRun { rows: run.rows(), source, first_order };
                first_order += live.rows.len();
                runs.entry(run.segment()).or_default().push(live);
            }
        }
        let segments = Vec::from_iter(segments.into_iter().map(|segment| {
            let runs = runs.remove(&segment.entry.number).unwrap_or_default();
            LiveSegment::new(segment, runs)
        }));
        Ok(Self {
            manifest,
            embedder: catalog.embedder.clone(),
            passage_count: catalog.passage_count(),
            sources: Sources::new(catalog, dir),
            statistics: Statistics::of(&segments),
            segments,
        })
    }

    /// The passages that it holds.
    pub fn passage_count(&self) -> usize {
        self.passage_count
    }

    /// The files that they come from.
    pub fn file_count(&self) -> usize {
        self.sources.count()
    }

    /// Its embedder, if it has vectors.
    pub fn embedder(&self) -> Option<&EmbedderRecord> {
        self.embedder.as_ref()
    }

    /// The `count` best passages for `query`, best first: by BM25, fused with the cosines if its `vector` is given.
    pub fn retrieve(&self, query: &str, vector: Option<&[f32]>, count: usize) -> Result<Vec<Hit>> {
        check_query(query, count)?;
        let lexical = LexicalScores::new(&self.segments, self.statistics, query)?;
        let dense = vector.map(|vector| self.dense(vector)).transpose()?;
        let mut candidates = Vec::from_iter(lexical.best(count.max(CANDIDATES)));
        if let Some(dense) = &dense {
            candidates.extend(dense.best(count.max(CANDIDATES), false)?);
        }
        candidates.sort_unstable();
        candidates.dedup();

        let signals = Vec::from_iter(candidates.iter().map(|&address| Signals {
            lexical: lexical.score(address).into(),
            query_idf: lexical.query_idf,
            vector: dense.as_ref().map(|dense| dense.score(address).into()),
            reranker: None,
        }));
        let scores = fuse(&signals);
        let mut ranking = Vec::from_iter(0..candidates.len());
        ranking.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut checked = HashMap::new();
        let hit = |index: usize| {
            let Address { source, segment, row, .. } = candidates[index];
            let passage = self.segments[segment].segment.passage(row)?;
            Ok(Hit {
                source: self.sources.name(source),
                location: passage.locate(0..passage.text().len()),
                passage,
                staleness: *checked.entry(source).or_insert_with(|| self.sources.staleness(source)),
                score: scores[index],
                signals: signals[index],
            })
        };
        ranking.into_iter().take(count).map(hit).collect()
    }

    /// The cosines of the `count` passages that are nearest to `vector`, greatest first. With `is_exact`, no graph is
    /// used, which shows what the graphs miss.
    pub fn nearest(&self, vector: &[f32], count: usize, is_exact: bool) -> Result<Vec<f32>> {
        let dense = self.dense(vector)?;
        let found = dense.best(count.max(CANDIDATES), is_exact)?;
        let mut cosines = Vec::from_iter(found.map(|address| dense.score(address)));
        cosines.sort_by(|a, b| b.total_cmp(a));
        cosines.truncate(count);
        Ok(cosines)
    }

    fn dense(&self, vector: &[f32]) -> Result<DenseScores<'_>> {
        match self.embedder() {
            Some(record) if record.dimensions == vector.len() => {
                DenseScores::new(&self.segments, vector)
            }
            Some(record) => Err(record.differs("the query's vector has another length")),
            None => Err(no_vectors()),
        }
    }
}

pub(crate) fn no_vectors() -> Error {
    Error::setting(
        "an embedder is given, and the index has no vectors",
        "leave it out, or first index the documents with --embedder (`IndexOptions::embedder` in Rust)",
    )
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Snapshot");
        fields.field("files", &self.file_count()).field("passages", &self.passage_count());
        fields.finish_non_exhaustive()
    }
}

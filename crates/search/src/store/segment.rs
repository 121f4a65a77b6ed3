//! A saved segment, mapped into memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use diptych_documents::Passage;
use rayon::prelude::*;
use tantivy::directory::{Directory, MmapDirectory, OwnedBytes};
use tantivy::fieldnorm::FieldNormReader;
use tantivy::schema::Value;
use tantivy::store::StoreReader;
use tantivy::{InvertedIndexReader, SegmentReader, TantivyDocument, TantivyError};

use super::catalog::{SegmentEntry, segment_dir};
use super::graph::Graph;
use super::segment_writer::{GRAPH, PASSAGE, TERMS, VECTORS};
use super::vectors::BYTES_FOR_A_VALUE;
use crate::error::{Error, Result};

/// The blocks of stored passages that stay decompressed, so that neighbouring rows are read with one decompression.
const CACHED_BLOCKS: usize = 4;

pub(crate) struct Segment {
    pub entry: SegmentEntry,
    pub dir: PathBuf,
    pub postings: Arc<InvertedIndexReader>,
    /// The number of terms in each passage, as BM25 rounds it.
    pub lengths: FieldNormReader,
    passages: StoreReader,
    vectors: OwnedBytes,
    vector_bytes: usize,
    graph: Option<Graph>,
}

impl Segment {
    /// Verifies every file, and then opens them. `dimensions` is 0 for an index that has no vectors.
    pub fn open(index: &Path, entry: &SegmentEntry, dimensions: usize) -> Result<Self> {
        let dir = segment_dir(index, entry.number);
        entry.files.par_iter().try_for_each(|(name, checksum)| checksum.verify(&dir.join(name)))?;
        let has_graph = dimensions > 0 && entry.files.contains_key(GRAPH);
        let graph = has_graph.then(|| Graph::open(dir.join(GRAPH), dimensions)).transpose()?;
        let open = || -> tantivy::Result<Self> {
            let directory = MmapDirectory::open(&dir)?;
            let vector_bytes = dimensions.saturating_mul(BYTES_FOR_A_VALUE);
            let vectors = match dimensions {
                0 => OwnedBytes::empty(),
                _ => directory.open_read(Path::new(VECTORS))?.read_bytes()?,
            };
            let mismatch = || TantivyError::SchemaError("it is not what the catalog says".into());
            let segment = tantivy::Index::open(directory)?.searchable_segments()?.pop();
            // An `IndexReader` would take a lock, which a folder that is read-only cannot give.
            let reader = SegmentReader::open(&segment.ok_or_else(mismatch)?)?;
            if reader.max_doc() != entry.rows
                || vectors.len() != vector_bytes.saturating_mul(entry.rows as usize)
            {
                return Err(mismatch());
            }
            Ok(Self {
                entry: entry.clone(),
                dir: dir.clone(),
                postings: reader.inverted_index(TERMS)?,
                lengths: reader.get_fieldnorms_reader(TERMS)?,
                passages: reader.get_store_reader(CACHED_BLOCKS)?,
                vectors,
                vector_bytes,
                graph,
            })
        };
        open().map_err(|cause| Error::damaged(&dir, cause))
    }

    pub fn passage(&self, row: u32) -> Result<Passage> {
        serde_json::from_slice(&self.passage_json(row)?).map_err(|cause| self.damaged(cause))
    }

    pub fn passage_json(&self, row: u32) -> Result<Vec<u8>> {
        let document = self.passages.get::<TantivyDocument>(row);
        let document = document.map_err(|cause| self.damaged(cause))?;
        let json = document.get_first(PASSAGE).and_then(|value| value.as_bytes());
        json.map(<[u8]>::to_vec).ok_or_else(|| self.damaged("a row has no passage"))
    }

    /// It is empty in an index that has no vectors.
    pub fn vector(&self, row: u32) -> &[u8] {
        &self.vectors[row as usize * self.vector_bytes..][..self.vector_bytes]
    }

    pub fn has_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// Up to `count` live rows whose vectors are near `query`, unless the segment is small enough to have no graph.
    pub fn near(
        &self,
        query: &[f32],
        count: usize,
        is_live: impl Fn(u32) -> bool,
    ) -> Result<Option<Vec<u32>>> {
        self.graph.as_ref().map(|graph| graph.near(query, count, is_live)).transpose()
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::damaged(&self.dir, problem)
    }
}

//! A segment's approximate index: usearch's HNSW graph, over a copy of the vectors in bytes.
//!
//! It only proposes rows. Their scores come from the saved vectors, as in an exact scan.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use usearch::{IndexOptions, MetricKind, ScalarKind};

use super::place::utf8;
use super::vectors::{BYTES_FOR_A_VALUE, Widener};
use crate::error::{Error, Result};

/// HNSW's M, efConstruction and efSearch.
const CONNECTIVITY: usize = 16;
const EXPANSION_ADD: usize = 128;
const EXPANSION_SEARCH: usize = 128;

pub(super) struct Graph {
    /// usearch fails a search that finds all of its buffers taken, so searches take turns.
    index: Mutex<usearch::Index>,
    path: PathBuf,
}

impl Graph {
    /// The file of the graph of `vectors`. One thread builds it, so that the same vectors give the same graph.
    pub fn build(vectors: &[u8], dimensions: usize, path: &Path) -> Result<Vec<u8>> {
        let build = || {
            let index = usearch::Index::new(&options(dimensions))?;
            let vectors = vectors.chunks_exact(dimensions * BYTES_FOR_A_VALUE);
            index.reserve(vectors.len())?;
            let mut widener = Widener::new(dimensions);
            for (row, vector) in (0..).zip(vectors) {
                index.add(row, &quantized(widener.widen(vector)))?;
            }
            let mut bytes = vec![0; index.serialized_length()];
            index.save_to_buffer(&mut bytes).map(|()| bytes)
        };
        build().map_err(Error::unwritten(path))
    }

    /// Maps the file into memory.
    pub fn open(path: PathBuf, dimensions: usize) -> Result<Self> {
        let name = utf8(&path)?;
        let index = usearch::Index::new(&options(dimensions))
            .and_then(|index| index.view(name).map(|()| index));
        Ok(Self { index: index.map_err(|cause| Error::damaged(&path, cause))?.into(), path })
    }

    /// Up to `count` rows that are near `query` and for which `is_live` holds.
    pub fn near(
        &self,
        query: &[f32],
        count: usize,
        is_live: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>> {
        let index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        let is_live = |key: u64| u32::try_from(key).is_ok_and(&is_live);
        let found = index.filtered_search(&quantized(query), count, is_live);
        let keys = found.map_err(|cause| Error::damaged(&self.path, cause))?.keys;
        Ok(keys.into_iter().map(|key| key as u32).collect())
    }
}

fn options(dimensions: usize) -> IndexOptions {
    IndexOptions {
        dimensions,
        metric: MetricKind::Cos,
        quantization: ScalarKind::I8,
        connectivity: CONNECTIVITY,
        expansion_add: EXPANSION_ADD,
        expansion_search: EXPANSION_SEARCH,
        multi: false,
    }
}

/// A cosine ignores scale, so each vector uses a byte's whole range. usearch's own rounding would use about a seventh.
fn quantized(vector: &[f32]) -> Vec<i8> {
    let greatest = vector.iter().fold(f32::MIN_POSITIVE, |most, value| most.max(value.abs()));
    vector.iter().map(|value| (value / greatest * f32::from(i8::MAX)).round() as i8).collect()
}

//! A segment's approximate index: usearch's HNSW graph, over a copy of the vectors in bytes.
//!
//! It only proposes rows. Their scores come from the saved vectors, as in an exact scan.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use usearch::{IndexOptions, MetricKind, ScalarKind};

use super::place::utf8;
use super::vectors::{BYTES_FOR_A_VALUE, Widener};
use crate::error::{Error, Result};

/// HNSW's M, efConstruction and least efSearch. A search for more rows than that explores as many as it asks for.
const CONNECTIVITY: usize = 16;
const EXPANSION_ADD: usize = 128;
const EXPANSION_SEARCH: usize = 32;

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

#[cfg(test)]
mod tests {
    use diptych_proptests::repository_path;

    use super::*;
    use crate::store::vectors::to_bytes;

    /// Row `n` of the committed graph is this point of a quarter circle.
    fn point(n: u32) -> [f32; 2] {
        let angle = n as f32 / 20.0;
        [angle.cos(), angle.sin()]
    }

    /// An index that is small enough to commit has no graph, so one is committed beside it.
    #[test]
    fn a_graph_of_format_1_opens_and_finds_what_a_new_one_does() {
        let dir = tempfile::tempdir().unwrap();
        let vectors = Vec::from_iter((0..30).flat_map(|n| to_bytes(&point(n)).unwrap()));
        let fresh = dir.path().join("graph");
        std::fs::write(&fresh, Graph::build(&vectors, 2, &fresh).unwrap()).unwrap();
        for path in [repository_path("artifacts/index-v1/graph.usearch"), fresh] {
            let mut rows =
                Graph::open(path, 2).unwrap().near(&point(7), 2, |row| row != 7).unwrap();
            rows.sort_unstable();
            assert_eq!(rows, [6, 8]);
        }
    }
}

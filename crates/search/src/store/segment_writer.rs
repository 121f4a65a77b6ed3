//! Writes a segment: some passages as a tantivy index of one segment, with their vectors in the same order.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use diptych_documents::Passage;
use tantivy::directory::{Directory, RamDirectory};
use tantivy::schema::{Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions};
use tantivy::{IndexSettings, TantivyDocument};

use super::catalog::{SegmentEntry, segment_dir};
use super::checksum::Checksum;
use super::graph::Graph;
use super::manifest::sync_dir;
use super::vectors::BYTES_FOR_A_VALUE;
use crate::analyzer::Analyzer;
use crate::error::{Error, Result};
use crate::hit::model_text;

pub(crate) const TERMS: Field = Field::from_field_id(0);
pub(super) const PASSAGE: Field = Field::from_field_id(1);
pub(super) const VECTORS: &str = "vectors.f16";
pub(super) const GRAPH: &str = "vectors.usearch";

/// A passage weighs its bytes as JSON, or at least [`LEAST_WEIGHT`], and a segment is full at this weight.
/// That bounds the memory of indexing, and gives a segment up to 65,536 passages.
pub(crate) const FULL_WEIGHT: usize = 64 << 20;
const LEAST_WEIGHT: usize = 1 << 10;
/// A segment with up to this many numbers in its vectors is scanned exactly, in a few milliseconds.
const MOST_SCANNED_VALUES: usize = 8 << 20;

/// A segment in memory.
#[derive(Default)]
pub(crate) struct Draft {
    pub number: u64,
    /// As JSON.
    passages: Vec<Vec<u8>>,
    pub vectors: Vec<u8>,
    pub weight: usize,
}

impl Draft {
    pub fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn rows(&self) -> u32 {
        self.passages.len() as u32
    }

    pub fn push(&mut self, passage: Vec<u8>, vector: &[u8]) {
        self.weight += passage.len().max(LEAST_WEIGHT);
        self.passages.push(passage);
        self.vectors.extend_from_slice(vector);
    }

    /// Saves it in the index at `dir`. It counts for nothing until a catalog names it.
    pub fn write(self, dir: &Path) -> Result<SegmentEntry> {
        let (rows, Self { number, passages, vectors, weight }) = (self.rows(), self);
        let (dir, mut files) = (&segment_dir(dir, number), BTreeMap::new());
        fs::create_dir(dir).map_err(Error::io("create", dir))?;
        let mut save = |name: &str, bytes: &[u8]| -> Result<()> {
            files.insert(name.to_owned(), Checksum::save(&dir.join(name), bytes)?);
            Ok(())
        };
        for (name, bytes) in invert(passages, weight).map_err(Error::unwritten(dir))? {
            save(&name, &bytes)?;
        }
        let values = vectors.len() / BYTES_FOR_A_VALUE;
        if values > 0 {
            save(VECTORS, &vectors)?;
        }
        // Long passages fill a segment with few vectors, but there may be hundreds of such segments.
        if values > MOST_SCANNED_VALUES || values > 0 && weight >= FULL_WEIGHT {
            save(GRAPH, &Graph::build(&vectors, values / rows as usize, dir)?)?;
        }
        sync_dir(dir);
        Ok(SegmentEntry { number, rows, weight, files })
    }
}

/// The names and the bytes of tantivy's files. A passage's number there is its row.
fn invert(passages: Vec<Vec<u8>>, weight: usize) -> tantivy::Result<Vec<(String, Vec<u8>)>> {
    let mut schema = Schema::builder();
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqs);
    schema.add_text_field("terms", TextOptions::default().set_indexing_options(indexing));
    schema.add_bytes_field("passage", STORED);
    let settings =
        IndexSettings { docstore_compress_dedicated_thread: false, ..Default::default() };

    // In memory, tantivy's own bookkeeping costs no flushes to the disk.
    let directory = RamDirectory::create();
    let builder = tantivy::Index::builder().schema(schema.build()).settings(settings);
    // The budget only sizes the table of terms at first.
    let mut writer = builder.single_segment_index_writer(directory.clone(), weight.max(1 << 20))?;
    let mut analyzer = Analyzer::default();
    for json in passages {
        let passage: Passage = serde_json::from_slice(&json)?;
        let mut document = TantivyDocument::new();
        document.add_text(TERMS, analyzer.passage_terms(&model_text(&passage)));
        document.add_bytes(PASSAGE, &json);
        writer.add_document(document)?;
    }
    let names = writer.finalize()?.directory().list_managed_files();
    names
        .iter()
        .map(|name| Ok((name.display().to_string(), directory.atomic_read(name)?)))
        .collect()
}

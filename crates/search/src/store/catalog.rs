//! What an index holds at one moment: its settings, its segments, and the rows of each source.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use diptych_data::Columns;
use serde::{Deserialize, Serialize};

use super::checksum::Checksum;
use super::manifest::Manifest;
use super::place::Place;
use super::stamp::Stamp;
use crate::embedder::EmbedderRecord;
use crate::error::{Error, Result};

pub(super) const SEGMENT_PREFIX: &str = "segment-";
/// A folder is taken for a root that has moved if it has most of this many of the root's files.
const SAMPLED_SOURCES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Catalog {
    pub walking: Walking,
    pub reading: Reading,
    pub embedder: Option<EmbedderRecord>,
    pub roots: Vec<Root>,
    pub segments: Vec<SegmentEntry>,
    /// By root and then by path, which is also the order of hits that tie.
    pub sources: Vec<Source>,
}

/// The settings that decide which files are found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Walking {
    pub hidden: bool,
    pub no_ignore: bool,
    pub globs: Vec<String>,
}

/// The settings that decide a file's passages. When one changes, every file is read again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reading {
    pub encoding: Option<String>,
    pub skip_invalid: bool,
    pub columns: Columns,
    pub title_column: Option<String>,
    pub passage_words: usize,
    /// The `CUTTING_REVISION` of the build that read the files.
    pub revision: u32,
}

/// A file or a folder that the user named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Root {
    /// As the user spelled it.
    pub name: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SegmentEntry {
    pub number: u64,
    /// The passages that were written. Those that no source has any longer are dead.
    pub rows: u32,
    /// How full it was when it was written, in the unit of [`FULL_WEIGHT`](super::segment_writer::FULL_WEIGHT).
    pub weight: usize,
    pub files: BTreeMap<String, Checksum>,
}

/// A file that was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub root: usize,
    /// From its root. It is empty if the root is this file.
    pub path: String,
    pub size: u64,
    pub stamp: Option<Stamp>,
    pub digest: String,
    /// Its passages, in order.
    pub runs: Vec<Run>,
}

/// A segment's number, and the first and the end of some neighbouring rows in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run(pub u64, pub u32, pub u32);

impl Catalog {
    pub fn read(dir: &Path, manifest: Manifest) -> Result<Self> {
        let path = &manifest.catalog_path(dir);
        let catalog = serde_json::from_slice::<Self>(&manifest.catalog.read(path)?);
        let catalog = catalog.map_err(|cause| Error::damaged(path, cause))?;
        match catalog.is_consistent() {
            true => Ok(catalog),
            false => Err(Error::damaged(path, "it names a root, a file or rows that it lacks")),
        }
    }

    pub fn commit(&self, dir: &Path, generation: u64) -> Result<Manifest> {
        let json = serde_json::to_vec(self).expect("a catalog has string keys");
        Manifest::commit(dir, generation, &json)
    }

    pub fn passage_count(&self) -> usize {
        self.sources.iter().flat_map(|source| &source.runs).map(|run| run.rows().len()).sum()
    }

    /// Where each root is now, for the index at `dir`.
    pub fn root_paths(&self, dir: &Path) -> Vec<PathBuf> {
        let resolve = |(index, root): (usize, &Root)| {
            root.place.resolve(dir, |path| {
                let sources = self.sources.iter().filter(|source| source.root == index);
                let sample = Vec::from_iter(sources.take(SAMPLED_SOURCES));
                let present = sample.iter().filter(|it| join(path, &it.path).is_file()).count();
                2 * present > sample.len() || sample.is_empty() && !root.place.recorded().exists()
            })
        };
        self.roots.iter().enumerate().map(resolve).collect()
    }

    fn is_consistent(&self) -> bool {
        let rows: HashMap<_, _> = self.segments.iter().map(|it| (it.number, it.rows)).collect();
        let fits = |&Run(segment, start, end): &Run| {
            start < end && rows.get(&segment).is_some_and(|&rows| end <= rows)
        };
        let is_plain = |path: &String| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        rows.len() == self.segments.len()
            && self.segments.iter().flat_map(|segment| segment.files.keys()).all(is_plain)
            && self.sources.iter().all(|it| it.root < self.roots.len() && it.runs.iter().all(fits))
    }
}

impl Root {
    /// What results call the file at `path` from this root.
    pub fn name_of(&self, path: &str) -> String {
        let parts = Path::new(&self.name).components().chain(Path::new(path).components());
        PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir)).display().to_string()
    }
}

impl Run {
    pub fn segment(self) -> u64 {
        self.0
    }

    pub fn rows(self) -> Range<u32> {
        self.1..self.2
    }
}

pub(crate) fn segment_dir(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{SEGMENT_PREFIX}{number}"))
}

/// The file at `path` from `root`. Joining an empty path would make a folder's name of a file's.
pub(crate) fn join(root: &Path, path: &str) -> PathBuf {
    if path.is_empty() { root.to_owned() } else { root.join(path) }
}

//! The files that an open index was made of, and whether they are still as they were.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use crate::hit::Staleness;
use crate::store::catalog::{Catalog, join};
use crate::store::stamp::{Stamp, digest};

type Finding = (Option<Stamp>, Option<Staleness>);

pub(crate) struct Sources {
    catalog: Catalog,
    /// Where each of the catalog's roots is now.
    roots: Vec<PathBuf>,
    /// What was last found of each source that has been touched, so that it is hashed and reported once.
    findings: Mutex<HashMap<usize, Finding>>,
}

impl Sources {
    pub fn new(catalog: Catalog, dir: &Path) -> Self {
        Self { roots: catalog.root_paths(dir), catalog, findings: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.catalog.sources.len()
    }

    pub fn name(&self, index: usize) -> String {
        let source = &self.catalog.sources[index];
        self.catalog.roots[source.root].name_of(&source.path)
    }

    /// How a source differs from what was indexed. A new difference is logged.
    pub fn staleness(&self, index: usize) -> Option<Staleness> {
        let source = &self.catalog.sources[index];
        let path = join(&self.roots[source.root], &source.path);
        // Opening a pipe that has taken the file's place would block.
        let metadata = path.metadata().ok().filter(Metadata::is_file);
        let stamp = metadata.as_ref().and_then(|metadata| Stamp::of(metadata, SystemTime::now()));
        let findings = || self.findings.lock().unwrap_or_else(PoisonError::into_inner);
        let known = [Some((source.stamp, None)), findings().get(&index).copied()];
        let known = known.into_iter().flatten().find(|&(its, _)| stamp.is_some() && its == stamp);
        let staleness = match (metadata, known) {
            (None, _) => Some(Staleness::Missing),
            (Some(metadata), _) if metadata.len() != source.size => Some(Staleness::Changed),
            (_, Some((_, staleness))) => return staleness,
            (_, None) => match digest(&path) {
                Ok(digest) => (digest != source.digest).then_some(Staleness::Changed),
                Err(_) => Some(Staleness::Missing),
            },
        };
        let before = findings().insert(index, (stamp, staleness)).and_then(|(_, before)| before);
        if let Some(staleness) = staleness.filter(|&now| Some(now) != before) {
            let what = match staleness {
                Staleness::Changed => "has changed since it was indexed",
                Staleness::Missing => "was indexed, and is now missing or unreadable",
            };
            // A name must not start a line of its own in a server's log.
            let name = self.name(index).replace('\n', "\\n");
            log::warn!("{name} {what}, so results from it show its old text; update the index");
        }
        staleness
    }
}

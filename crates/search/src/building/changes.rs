//! Compares the files that are there now with those that an index has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use diptych_documents::{Format, find_files};
use rayon::prelude::*;

use super::options::walk_options;
use super::report::IndexReport;
use crate::error::Result;
use crate::store::catalog::{Catalog, Root, Run, Source, Walking, join};
use crate::store::folder::is_index;
use crate::store::place::{Place, utf8};
use crate::store::stamp::{Stamp, digest};

/// A root, and the path by which this run reaches it.
pub(super) struct OpenRoot {
    pub root: Root,
    pub path: PathBuf,
}

/// A file that is there now.
pub(super) struct File {
    /// Its digest and its runs are empty, unless it is unchanged.
    pub source: Source,
    pub format: Format,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Added,
    Changed,
    Unchanged,
}

pub(super) struct Changes {
    pub files: Vec<File>,
    /// The rows of the files that were changed or removed.
    pub dead: Vec<Run>,
}

/// The roots that `paths` name, or with no paths those of the `last` run. `dir` is the index.
pub(super) fn open_roots(paths: &[PathBuf], last: &[Root], dir: &Path) -> Result<Vec<OpenRoot>> {
    let open = |name: &str, path: PathBuf| -> Result<_> {
        Ok(OpenRoot { root: Root { name: name.into(), place: Place::of(&path, dir)? }, path })
    };
    match paths {
        [] => last.iter().map(|root| open(&root.name, root.place.resolve(dir))).collect(),
        _ => paths.iter().map(|path| open(utf8(path)?, path.clone())).collect(),
    }
}

impl Changes {
    /// Walks the `roots`. Unless it `keeps_passages`, no file of the `last` catalog counts as unchanged.
    pub fn find(
        roots: &[OpenRoot],
        walking: &Walking,
        (last, keeps_passages): (&Catalog, bool),
        dir: &Path,
        report: &mut IndexReport,
    ) -> Result<Self> {
        // A file is known by its absolute path, so a root may be spelled differently in each run.
        let last_roots = Vec::from_iter(last.roots.iter().map(|root| root.place.resolve(dir)));
        let absolute = |root: &Path, path: &str| join(root, path).into_os_string();
        let mut known: HashMap<_, _> =
            last.sources.iter().map(|it| (absolute(&last_roots[it.root], &it.path), it)).collect();

        // Taken before any file's times are, so that a stamp is never trusted too soon.
        let now = SystemTime::now();
        let (mut seen, mut files) = (HashSet::new(), Vec::new());
        for (index, OpenRoot { root, path }) in roots.iter().enumerate() {
            let (found, place) =
                (find_files(path, &walk_options(walking), &is_index)?, root.place.resolve(dir));
            for unreadable in found.unreadable {
                let path = unreadable.relative.to_string_lossy();
                if seen.insert(absolute(&place, &path)) {
                    report.note_unreadable(root.name_of(&path), unreadable.reason);
                }
            }
            for file in found.files {
                let path = utf8(&file.relative)?.to_owned();
                let key = absolute(&place, &path);
                let before = known.remove(&key);
                if seen.insert(key) {
                    let (stamp, digest, runs) =
                        (Stamp::of(&file.metadata, now), String::new(), Vec::new());
                    let source = Source { root: index, path, stamp, digest, runs };
                    files.push((File { source, format: file.format, state: State::Added }, before));
                }
            }
        }

        files.par_iter_mut().for_each(|(File { source, state, .. }, before)| {
            let Some(before) = before else { return };
            let has_stamp = source.stamp.is_some() && source.stamp == before.stamp;
            let path = || join(&roots[source.root].path, &source.path);
            *state = State::Changed;
            if keeps_passages && (has_stamp || digest(&path()).is_ok_and(|it| it == before.digest))
            {
                (source.digest, source.runs) = (before.digest.clone(), before.runs.clone());
                *state = State::Unchanged;
            }
        });
        let changed = files.iter().filter(|(file, _)| file.state == State::Changed);
        let gone = changed.filter_map(|(_, before)| *before).chain(known.into_values());
        let dead = gone.flat_map(|source| source.runs.iter().copied()).collect();
        Ok(Self { files: files.into_iter().map(|(file, _)| file).collect(), dead })
    }
}

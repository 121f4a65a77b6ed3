//! Compares the files that are there now with those that an index has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use diptych_documents::{Format, FoundFile, Unreadable, find_files};
use rayon::prelude::*;

use super::options::walk_options;
use super::report::IndexReport;
use crate::error::{Error, Result};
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
    /// Its rows before this run, if it has changed.
    pub old_runs: Vec<Run>,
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
    /// Those among them that may well come back: their root is no longer among the paths, or cannot be walked to them.
    pub dropped: Vec<Run>,
}

/// The roots that `paths` name, or with no paths those of the `last` run. `dir` is the index.
pub(super) fn open_roots(paths: &[PathBuf], last: &Catalog, dir: &Path) -> Result<Vec<OpenRoot>> {
    let open = |name: &str, path: PathBuf| -> Result<_> {
        Ok(OpenRoot { root: Root { name: name.into(), place: Place::of(&path, dir)? }, path })
    };
    if !paths.is_empty() {
        return paths.iter().map(|path| open(utf8(path)?, path.clone())).collect();
    }
    let remembered = |(root, path): (&Root, PathBuf)| {
        if matches!(path.try_exists(), Ok(false)) {
            let problem = format!("the index was built from {}, which is gone", path.display());
            let remedy = "put it back, or give all the paths that the index should now have";
            return Err(Error::setting(problem, remedy));
        }
        if let Some(beside) = root.place.beside(dir).filter(|it| *it != path && it.exists()) {
            log::warn!(
                "the index has moved, and still reads {}, since {} lacks too many of its files; \
                 to read that instead, give the paths",
                path.display(),
                beside.display()
            );
        }
        open(&root.name, path)
    };
    last.roots.iter().zip(last.root_paths(dir)).map(remembered).collect()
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
        let last_roots = last.root_paths(dir);
        let absolute = |root: &Path, path: &str| join(root, path).into_os_string();
        let mut known: HashMap<_, _> =
            last.sources.iter().map(|it| (absolute(&last_roots[it.root], &it.path), it)).collect();

        // Taken before any file's times are, so that a stamp is never trusted too soon.
        let now = SystemTime::now();
        let (mut seen, mut files, mut unreadable) = (HashSet::new(), Vec::new(), Vec::new());
        for (index, OpenRoot { root, path }) in roots.iter().enumerate() {
            let found = find_files(path, &walk_options(walking), &is_index)?;
            let target = path.canonicalize().map_err(Error::io("read", path))?;
            for Unreadable { relative, reason } in found.unreadable {
                let path = relative.to_string_lossy().into_owned();
                unreadable.push((absolute(&target, &path), root, path, reason));
            }
            for FoundFile { relative, format, metadata } in found.files {
                let path = utf8(&relative)?.to_owned();
                if roots.len() == 1 || seen.insert(absolute(&target, &path)) {
                    let before = known.remove(&absolute(root.place.recorded(), &path));
                    let (size, stamp) = (metadata.len(), Stamp::of(&metadata, now));
                    let source = Source { root: index, path, size, stamp, ..Source::default() };
                    let file = File { source, format, state: State::Added, old_runs: Vec::new() };
                    files.push((file, before));
                }
            }
        }

        // These come last, since a file of an unknown type is read after all if it is a root itself.
        let mut closed = HashSet::new();
        for (target, root, path, reason) in unreadable {
            if roots.len() == 1 || seen.insert(target) {
                closed.insert(join(root.place.recorded(), &path));
                report.note_unreadable(root.name_of(&path), reason);
            }
        }

        files.par_iter_mut().for_each(|(File { source, state, old_runs, .. }, before)| {
            let Some(before) = before else { return };
            let has_stamp = source.stamp.is_some() && source.stamp == before.stamp;
            let path = || join(&roots[source.root].path, &source.path);
            let has_digest = || digest(&path()).is_ok_and(|digest| digest == before.digest);
            if keeps_passages && source.size == before.size && (has_stamp || has_digest()) {
                (source.digest, source.runs) = (before.digest.clone(), before.runs.clone());
                *state = State::Unchanged;
            } else {
                (*state, *old_runs) = (State::Changed, before.runs.clone());
            }
        });
        let files = Vec::from_iter(files.into_iter().map(|(file, _)| file));
        let mut dead = Vec::from_iter(files.iter().flat_map(|file| &file.old_runs).copied());
        let (mut dropped, mut dropped_roots) = (Vec::new(), BTreeSet::new());
        for (path, source) in known {
            dead.extend(&source.runs);
            if !roots.iter().any(|it| Path::new(&path).starts_with(it.root.place.recorded())) {
                dropped.extend(&source.runs);
                dropped_roots.insert(&last.roots[source.root].name);
            } else if Path::new(&path).ancestors().any(|folder| closed.contains(folder)) {
                dropped.extend(&source.runs);
            }
        }
        for name in dropped_roots {
            log::warn!(
                "{name} is not among the paths, so its files leave the index; give every path, or none to keep them all"
            );
        }
        Ok(Self { files, dead, dropped })
    }
}

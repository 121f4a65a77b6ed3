//! One run of indexing, from the lock to the commit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use diptych_documents::{Format, ReadSettings, read_passages};

use super::changes::{Changes, File, OpenRoot, State, open_roots};
use super::compaction::{live_rows, segments_to_merge};
use super::embedding::{Embedding, Vectorizer, settle_embedder};
use super::journal::Journal;
use super::options::{IndexOptions, read_settings};
use super::report::{IndexProgress, IndexReport};
use super::sink::Sink;
use crate::embedder::EmbedderRecord;
use crate::error::{Error, Result};
use crate::store::catalog::{Catalog, Run, Source, join, segment_dir};
use crate::store::folder::{LockedFolder, no_index};
use crate::store::manifest::{MANIFEST, Manifest};
use crate::store::segment::Segment;
use crate::store::stamp::digest;

/// The number of dimensions, and the vector of a passage's text.
type MadeUp<'a> = (usize, &'a dyn Fn(&str) -> Vec<f32>);

impl IndexOptions {
    /// Makes the folder `dir` an index of the files and folders at `paths`, and of nothing else. With no paths, it
    /// takes those of the last run.
    ///
    /// Only new and changed files are read, and only new passages are embedded. The update is atomic: after an error
    /// or a kill the index is as it was, and the next run reuses the vectors that this one computed. A file that cannot
    /// be read is left out with a warning, and is [in the report](IndexReport::unreadable_files).
    pub fn build(
        &self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        dir: impl AsRef<Path>,
    ) -> Result<IndexReport> {
        self.build_with_progress(paths, dir, |_| {})
    }

    /// [`Self::build`], which calls `on_progress` after each passage and each file.
    pub fn build_with_progress(
        &self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        dir: impl AsRef<Path>,
        mut on_progress: impl FnMut(IndexProgress),
    ) -> Result<IndexReport> {
        let paths = Vec::from_iter(paths.into_iter().map(|path| path.as_ref().to_owned()));
        update(self, &paths, dir.as_ref(), None, &mut on_progress)
    }
}

/// [`IndexOptions::build`] with vectors that are `made_up`, for benchmarks and tests that are too large to embed.
pub fn build_with_vectors(
    options: &IndexOptions,
    paths: &[PathBuf],
    dir: &Path,
    made_up: MadeUp<'_>,
) -> Result<IndexReport> {
    update(options, paths, dir, Some(made_up), &mut |_| {})
}

fn update(
    options: &IndexOptions,
    paths: &[PathBuf],
    dir: &Path,
    made_up: Option<MadeUp<'_>>,
    on_progress: &mut dyn FnMut(IndexProgress),
) -> Result<IndexReport> {
    if paths.is_empty() && !dir.join(MANIFEST).exists() {
        return Err(no_index(dir));
    }
    let folder = LockedFolder::lock(dir)?;
    let update = Update::open(options, &folder, paths);
    let report = update.and_then(|update| update.run(made_up, on_progress));
    if report.is_err() {
        // What is in force is read again, since an error in the commit leaves that in doubt.
        let _ = read_and_tidy(&folder);
        folder.remove_if_unused();
    }
    report
}

/// The catalog in force, which is empty before the first commit. Whatever a broken run has left beside it is removed.
fn read_and_tidy(folder: &LockedFolder) -> Result<Catalog> {
    let manifest = Manifest::read(&folder.dir)?;
    let catalog =
        manifest.map(|it| Catalog::read(&folder.dir, it)).transpose()?.unwrap_or_default();
    folder.remove_all_but(manifest, &catalog.segments);
    Ok(catalog)
}

struct Update<'a> {
    options: &'a IndexOptions,
    folder: &'a LockedFolder,
    roots: Vec<OpenRoot>,
    /// What is built upon. It has no sources for a first build and for a rebuild.
    last: Catalog,
    /// Those of its segments that this run has had to read.
    opened: HashMap<u64, Arc<Segment>>,
    report: IndexReport,
}

impl<'a> Update<'a> {
    fn open(
        options: &'a IndexOptions,
        folder: &'a LockedFolder,
        paths: &[PathBuf],
    ) -> Result<Self> {
        let dir = &folder.dir;
        let mut last = match read_and_tidy(folder) {
            Err(Error::Damaged { file, .. }) if options.rebuild && paths.is_empty() => {
                let problem =
                    format!("{} is damaged, so the index's paths are lost", file.display());
                return Err(Error::setting(problem, "give the paths and the settings again"));
            }
            Err(Error::Damaged { .. }) if options.rebuild => Catalog::default(),
            last => last?,
        };
        let roots = open_roots(paths, &last, dir)?;
        if options.rebuild {
            last = options.kept_by_rebuild(last, paths.is_empty());
        }
        verify_if_touched(&last, dir)?;
        let (opened, report) = Default::default();
        Ok(Self { options, folder, roots, last, opened, report })
    }

    fn run(
        mut self,
        made_up: Option<MadeUp<'_>>,
        on_progress: &mut dyn FnMut(IndexProgress),
    ) -> Result<IndexReport> {
        let (options, dir) = (self.options, self.folder.dir.as_path());
        let mut next = Catalog {
            walking: options.walking_after(&self.last.walking),
            reading: options.reading_after(&self.last.reading),
            roots: self.roots.iter().map(|open| open.root.clone()).collect(),
            ..Catalog::default()
        };
        let settings = read_settings(&next.reading)?;
        let gains_vectors =
            self.last.embedder.is_none() && (options.embedder.is_some() || made_up.is_some());
        let last = (&self.last, next.reading == self.last.reading && !gains_vectors);
        let Changes { mut files, dead, dropped } =
            Changes::find(&self.roots, &next.walking, last, dir, &mut self.report)?;
        if files.is_empty() {
            return Err(self.no_documents(0));
        }
        if settings.columns.input_format().is_some() {
            let texts = files.iter_mut().filter(|file| file.format == Format::Text);
            texts.for_each(|file| file.format = Format::Records);
        }
        if options.has_record_settings() && files.iter().all(|file| file.format != Format::Records)
        {
            log::warn!(
                "the settings for records have no effect yet, since none of the files holds records"
            );
        }

        let (record, mut embedder) = settle_embedder(options, self.last.embedder.as_ref(), dir)?;
        next.embedder =
            made_up.map(|(dimensions, _)| EmbedderRecord::made_up(dimensions)).or(record);
        let mut embedding = None;
        let has_work =
            !dropped.is_empty() || files.iter().any(|file| file.state != State::Unchanged);
        if let Some(record) = next.embedder.as_ref().filter(|_| has_work) {
            let vectorizer = match made_up {
                Some((_, make)) => Vectorizer::MadeUp(make),
                None => {
                    let loaded = embedder.take();
                    let loaded = loaded.map_or_else(|| record.load(&options.encoder, dir), Ok)?;
                    Vectorizer::Model(embedder.insert(loaded.with_prompt(&record.document_prompt)?))
                }
            };
            let embedding = embedding.insert(Embedding::new(vectorizer, record, dir)?);
            for &run in dead.iter().filter(|_| !gains_vectors) {
                embedding.reuse(&self.segment(run.segment())?, run)?;
            }
            self.set_aside(&dropped, embedding)?;
        }

        let number = self.folder.next_number()?;
        let (written, embedding) = std::thread::scope(|scope| {
            let mut sink = Sink::new(scope, dir, number, embedding);
            next.sources = self.read(files, &settings, &mut sink, on_progress)?;
            self.merge(&mut next.sources, &mut sink)?;
            sink.finish()
        })?;
        if next.passage_count() == 0 {
            return Err(self.no_documents(next.sources.len()));
        }
        let live = live_rows(&next.sources);
        let segments = self.last.segments.iter().cloned().chain(written);
        next.segments = segments.filter(|segment| live.contains_key(&segment.number)).collect();
        self.commit(&next, number)?;
        match embedding {
            Some(embedding) => {
                self.report.embedded = embedding.embedded;
                embedding.finish(options.rebuild)?;
            }
            None if options.rebuild => Journal::remove(dir),
            // A journal may hold the work of a broken run that this one had no use for.
            None => {}
        }
        Ok(self.report)
    }

    /// The sources of the `files` that can be read. The passages of those that are not unchanged go to `sink`.
    fn read(
        &mut self,
        files: Vec<File>,
        settings: &ReadSettings,
        sink: &mut Sink<'_, '_>,
        on_progress: &mut dyn FnMut(IndexProgress),
    ) -> Result<Vec<Source>> {
        let files_total = files.iter().filter(|file| file.state != State::Unchanged).count();
        let mut progress = IndexProgress { files_total, ..IndexProgress::default() };
        let mut sources = Vec::with_capacity(files.len());
        for File { mut source, format, state, old_runs } in files {
            if state == State::Unchanged {
                self.report.unchanged += 1;
                sources.push(source);
                continue;
            }
            let OpenRoot { root, path } = &self.roots[source.root];
            let path = &join(path, &source.path);
            // The outer error stops the run, and the inner one leaves the file out. Its rows so far are then dead.
            let mut read = || -> Result<Result<usize>> {
                // The digest comes first, so that a file that changes meanwhile is seen to have changed.
                let opened = digest(path).map_err(Error::io("read", path)).and_then(|digest| {
                    source.digest = digest;
                    Ok(read_passages(path, format, settings)?)
                });
                let mut passages = match opened {
                    Ok(passages) => passages,
                    Err(error) => return Ok(Err(error)),
                };
                for passage in passages.by_ref() {
                    match passage {
                        Ok(passage) => sink.push(&passage, &mut source.runs)?,
                        Err(error) => return Ok(Err(error.into())),
                    }
                    progress.passages += 1;
                    on_progress(progress);
                }
                Ok(Ok(passages.skipped()))
            };
            let outcome = read()?;
            let name = root.name_of(&source.path);
            if let Some(embedding) = &mut sink.embedding {
                embedding.end_file(outcome.is_err());
                self.set_aside(if outcome.is_err() { &old_runs } else { &[] }, embedding)?;
            }
            match outcome {
                Ok(skipped) => {
                    self.report.skipped_records += skipped;
                    self.report.added += usize::from(state == State::Added);
                    self.report.changed += usize::from(state == State::Changed);
                    sources.push(source);
                }
                Err(error) => {
                    // Most messages start with the path, which the warning has already.
                    let (message, path) = (error.to_string(), path.display().to_string());
                    let reason = message.strip_prefix(&path).unwrap_or(&message);
                    self.report.note_unreadable(name, reason.trim_start_matches([':', ',', ' ']));
                }
            }
            progress.files_done += 1;
            on_progress(progress);
        }
        Ok(sources)
    }

    /// Moves the live rows of small and mostly dead segments into `sink`.
    fn merge(&mut self, sources: &mut [Source], sink: &mut Sink<'_, '_>) -> Result<()> {
        let merged = segments_to_merge(&self.last.segments, &live_rows(sources), sink.weight());
        let merged = Vec::from_iter(merged.iter().map(|segment| segment.number));
        let is_merged = |run: &Run| merged.contains(&run.segment());
        for source in sources.iter_mut().filter(|source| source.runs.iter().any(is_merged)) {
            for run in std::mem::take(&mut source.runs) {
                if is_merged(&run) {
                    let segment = self.segment(run.segment())?;
                    run.rows().try_for_each(|row| sink.copy(&segment, row, &mut source.runs))?;
                } else {
                    source.runs.push(run);
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, next: &Catalog, generation: u64) -> Result<()> {
        let (dir, report) = (&self.folder.dir, &mut self.report);
        if *next != self.last {
            let manifest = next.commit(dir, generation)?;
            self.opened.clear();
            self.folder.remove_all_but(Some(manifest), &next.segments);
        }
        (report.files, report.passages) = (next.sources.len(), next.passage_count());
        report.removed = self.last.sources.len().saturating_sub(report.unchanged + report.changed);
        Ok(())
    }

    fn set_aside(&mut self, runs: &[Run], embedding: &mut Embedding<'_>) -> Result<()> {
        let has_vectors = self.last.embedder.is_some();
        let mut runs = runs.iter().filter(|_| has_vectors);
        runs.try_for_each(|&run| embedding.set_aside(&*self.segment(run.segment())?, run))
    }

    /// A segment of the last catalog.
    fn segment(&mut self, number: u64) -> Result<Arc<Segment>> {
        Ok(Arc::clone(match self.opened.entry(number) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(room) => {
                let entry = self.last.segments.iter().find(|segment| segment.number == number);
                let entry = entry.expect("a catalog has the segments that its runs name");
                let dimensions = self.last.embedder.as_ref().map_or(0, EmbedderRecord::dimensions);
                room.insert(Segment::open(&self.folder.dir, entry, dimensions)?.into())
            }
        }))
    }

    fn no_documents(&self, files: usize) -> Error {
        let mut problem = match (files, self.report.unreadable_files()) {
            (0, []) => "no files were found".to_owned(),
            (0, [only]) => {
                format!("{} cannot be read ({})", only.source, diptych_error::reason(&only.reason))
            }
            (0, all) => format!("none of the {} files can be read", all.len()),
            _ => "the files that can be read have no text".to_owned(),
        };
        if self.folder.dir.join(MANIFEST).exists() {
            problem += ", so the index is left as it was";
        }
        let paths = Vec::from_iter(self.roots.iter().map(|open| open.root.name.as_str()));
        Error::NoDocuments { paths: paths.join(", "), problem }
    }
}

/// Finds damage without reading the whole index, which would cost more than a small update: every file must have its
/// size, and one that was modified after the last commit its checksum too.
fn verify_if_touched(catalog: &Catalog, dir: &Path) -> Result<()> {
    let committed = dir.join(MANIFEST).metadata().and_then(|it| it.modified()).ok();
    for segment in &catalog.segments {
        for (name, checksum) in &segment.files {
            let path = &segment_dir(dir, segment.number).join(name);
            if checksum.verify_size(path)?.modified().ok() >= committed {
                checksum.verify(path)?;
            }
        }
    }
    Ok(())
}

//! A job's output folder. Everything in it appears and disappears by a rename, so that a job that
//! is killed at any moment can resume. Only what a job wrote is ever removed: anything else stays
//! where it is, or is renamed if the job needs its name.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use diptych_artifact::layout::{ENCODER, MANIFEST, WEIGHTS};
use diptych_artifact::{AtomicFile, results};
use serde_json::Value;

use super::artifacts::{is_intact, model_files, part_files};
use super::description::{Description, Identity};
use super::names::{
    ARTIFACTS, BEST, CHECKPOINTS, DATA_REPORT, FILES, IDENTITY, JOB, LOCK, METRICS, MODEL, STATUS,
    TEST, result_names, test_dirs,
};
use super::state::LoopState;
use super::status::{Finished, Status};
use super::vacancy::{check_vacant, lock};
use crate::files::{
    STAGED, entries, file_type, is_dir, is_file, leaves, link_or_copy, merge_into, read_json,
    remove_file, remove_from, remove_leftovers, save_json, set_aside,
};
use crate::logs::{Logs, TENSORBOARD};
use crate::step::Checkpoint;
use crate::{Error, TrainingOptions};

/// The folder, locked for as long as this lives if it is to be written.
pub(super) struct Folder {
    dir: PathBuf,
    /// The job that the folder holds, if it holds one.
    identity: Option<Identity>,
    status: Status,
    _lock: Option<File>,
}

impl Folder {
    /// Refuses a folder that a job with these options may not take. It writes nothing.
    pub fn check(dir: &Path, options: &TrainingOptions) -> Result<(), Error> {
        if dir.join(LOCK).exists() {
            lock(dir)?;
        }
        check_vacant(dir, options)
    }

    /// Refuses to resume another job, and to write over an input.
    pub fn check_job(
        dir: &Path,
        options: &TrainingOptions,
        description: &Description,
    ) -> Result<(), Error> {
        let outputs = ARTIFACTS.iter().chain(&FILES).map(|name| dir.join(name));
        let outputs = outputs.chain(Self::read(dir)?.status.results(dir));
        let outputs = outputs.chain(options.write_batches.clone());
        let outputs = outputs.chain(result_names(dir, &description.identity.head_names()));
        for output in outputs.filter_map(|output| output.canonicalize().ok()) {
            let is_inside = |input: &&PathBuf| {
                input.canonicalize().is_ok_and(|input| input.starts_with(&output))
            };
            if let Some(input) = description.inputs.iter().find(is_inside) {
                return Err(Error::OutputIsInput { path: input.clone() });
            }
        }
        let path = dir.join(IDENTITY);
        if options.resume && path.exists() {
            let saved: Identity =
                serde_json::from_slice(&fs::read(&path).map_err(Error::io("read", &path))?)
                    .map_err(|cause| Error::Unresumable {
                        problem: format!("{} is damaged: {cause}", path.display()),
                        path,
                    })?;
            description.check_continues(&saved, dir)?;
        }
        Ok(())
    }

    /// Locks the folder, and checks it again now that no other job can change it.
    pub fn claim(
        dir: &Path,
        options: &TrainingOptions,
        description: &Description,
    ) -> Result<Self, Error> {
        fs::create_dir_all(dir).map_err(Error::io("create", dir))?;
        let lock = lock(dir)?;
        check_vacant(dir, options)?;
        Self::check_job(dir, options, description)?;
        Ok(Self { _lock: Some(lock), ..Self::read(dir)? })
    }

    /// The folder as it is, to be read and not written.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        let (identity, status) = (read_json(&dir.join(IDENTITY)), Status::default());
        let mut folder = Self { dir: dir.to_owned(), identity, status, _lock: None };
        if folder.identity.is_some() {
            folder.status =
                read_json(&dir.join(STATUS)).map_or_else(|| folder.infer_status(), Ok)?;
        }
        Ok(folder)
    }

    /// The status of a job that has no `status.json`, as its other files show it.
    fn infer_status(&self) -> Result<Status, Error> {
        let (mut status, best) = (Status::default(), self.best_models()?.pop());
        // Every job that writes a report also has a status.
        let is_written = |file: &PathBuf| {
            is_file(file)
                && !file.ends_with(results::REPORT)
                && (best.is_some() || *file != self.path(METRICS))
        };
        status
            .set_results(&self.dir, result_names(&self.dir, &self.head_names()).filter(is_written));
        if self.path(MODEL).join(ENCODER).join(MANIFEST).is_file() {
            let steps = Logs::last_step(&self.dir)?;
            status.finished = Some(Finished {
                steps,
                model_step: best.as_ref().map_or(steps, |&(step, _)| step),
                dev: best.and_then(|_| read_json(&self.path(METRICS))),
                saved_last_step: None,
            });
        }
        Ok(status)
    }

    /// The job that the folder holds.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    /// What that job's `data_report.json` holds.
    pub fn findings(&self) -> Option<Value> {
        read_json(&self.path(DATA_REPORT))
    }

    /// How that job ended, if it has.
    pub fn finished(&self) -> Option<&Finished> {
        self.status.finished.as_ref()
    }

    pub fn has_intact_model(&self) -> bool {
        is_intact(
            &self.path(MODEL),
            &self.identity.as_ref().map_or_else(Vec::new, Identity::saved_head_names),
        )
    }

    /// The checkpoint to resume from.
    pub fn last_checkpoint(
        &self,
        description: &Description,
    ) -> Result<Option<Checkpoint<LoopState>>, Error> {
        let Some((step, path)) = self.checkpoints()?.pop() else { return Ok(None) };
        let refuse = |problem| Error::Unresumable { path: path.clone(), problem };
        let checkpoint = Checkpoint::<LoopState>::open(&path).map_err(|error| match error {
            Error::Artifact(diptych_artifact::Error::Damaged { file, problem }) => {
                refuse(format!("{} is damaged: {problem}", file.display()))
            }
            error => error,
        })?;
        if checkpoint.updates != step {
            return Err(refuse(format!("{} holds step {}", path.display(), checkpoint.updates)));
        }
        let state = &checkpoint.progress;
        description.check_continues(&state.identity, &self.dir)?;
        if let Some(best) =
            state.best_step().map(|step| self.best_model(step)).filter(|best| !best.is_dir())
        {
            return Err(refuse(format!(
                "{}, the best model up to step {step}, is missing",
                best.display()
            )));
        }
        Ok(Some(checkpoint))
    }

    /// Removes leftovers, and earlier results if asked to, and records the job under its `summary`.
    /// Unless it `stays_finished`, it counts as unfinished from here on.
    pub fn begin(
        &mut self,
        options: &TrainingOptions,
        description: &Description,
        summary: &str,
        findings: &Value,
        stays_finished: bool,
    ) -> Result<(), Error> {
        let others = ["", CHECKPOINTS, BEST, TENSORBOARD].map(|name| self.path(name));
        for dir in others.into_iter().chain(test_dirs(&self.dir, &self.head_names())) {
            remove_leftovers(&dir)?;
        }
        self.free_file_names()?;
        if !stays_finished {
            self.status.finished = None;
        }
        if self.identity.is_some() {
            self.save_status()?;
        }
        if options.overwrite {
            self.remove_results()?;
        }
        self.identity = Some(description.identity.clone());
        save_json(self.path(IDENTITY), &self.identity)?;
        self.save_status()?;
        let job = format!("# {summary}\n{}", description.to_toml(&self.dir));
        AtomicFile::save(self.path(JOB), job.as_bytes())?;
        save_json(self.path(DATA_REPORT), findings)
    }

    /// Sets aside the links that have the names of the job's files, since a save would replace
    /// what they point to, and a `status.json` that is not a job's.
    fn free_file_names(&self) -> Result<(), Error> {
        for name in FILES {
            let path = self.path(name);
            let is_own = is_file(&path) && (name != STATUS || read_json::<Status>(&path).is_some());
            // The job goes on with a copy, which keeps its log and its mark on the folder.
            if !is_own && let Some(kept) = set_aside(&path)?.filter(|kept| kept.is_file()) {
                let content = fs::read(&kept).map_err(Error::io("read", &kept))?;
                AtomicFile::save(&path, &content)?;
            }
        }
        Ok(())
    }

    /// Removes what the earlier job wrote, but for the files that the new one is about to replace.
    fn remove_results(&mut self) -> Result<(), Error> {
        let holders = [(CHECKPOINTS, self.checkpoints()?), (BEST, self.best_models()?)];
        for (name, steps) in holders {
            let holder = self.path(name);
            if !is_dir(&holder) && !steps.is_empty() {
                // What a link leads to may be another job's.
                set_aside(&holder)?;
                continue;
            }
            for (_, dir) in steps {
                self.remove_artifact(&dir)?;
                if dir.join(MANIFEST).exists() || dir.join(ENCODER).join(MANIFEST).exists() {
                    // This was linked here, and the new job would take it for its own.
                    set_aside(&dir)?;
                }
            }
            let _ = fs::remove_dir(holder);
        }
        self.remove_artifact(&self.path(MODEL))?;
        let (test, files) = (self.path(TEST), std::mem::take(&mut self.status).results(&self.dir));
        let (in_test, others): (Vec<_>, _) =
            files.into_iter().partition(|file| file.starts_with(&test));
        if is_dir(&test) {
            remove_from(&test, &in_test)?;
        }
        others.iter().try_for_each(|file| remove_file(file))?;
        Logs::remove(&self.dir)
    }

    /// Removes the checkpoint or the model in `dir`.
    fn remove_artifact(&self, dir: &Path) -> Result<(), Error> {
        let is_checkpoint = dir.starts_with(self.path(CHECKPOINTS));
        let files =
            if is_checkpoint { part_files(dir) } else { model_files(dir, &self.head_names()) };
        remove_from(dir, &files)
    }

    fn head_names(&self) -> Vec<String> {
        self.identity.as_ref().map_or_else(Vec::new, Identity::head_names)
    }

    fn save_status(&self) -> Result<(), Error> {
        save_json(self.path(STATUS), &self.status)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn checkpoint(&self, step: u64) -> PathBuf {
        self.path(CHECKPOINTS).join(step_name(step))
    }

    pub fn best_model(&self, step: u64) -> PathBuf {
        self.path(BEST).join(step_name(step))
    }

    pub fn keep_last_checkpoints(&self, count: usize) -> Result<(), Error> {
        let checkpoints = self.checkpoints()?;
        checkpoints.iter().rev().skip(count).try_for_each(|(_, dir)| self.remove_artifact(dir))
    }

    /// Removes the best models that neither the job as it stands nor any checkpoint refers to.
    pub fn remove_unused_models(&self, current: Option<u64>) -> Result<(), Error> {
        let mut unused = self.best_models()?;
        unused.retain(|&(step, _)| Some(step) != current);
        for (_, checkpoint) in self.checkpoints()? {
            if !unused.is_empty() {
                let used = Checkpoint::<LoopState>::read_progress(&checkpoint)
                    .and_then(|state| state.best_step());
                unused.retain(|&(step, _)| Some(step) != used);
            }
        }
        unused.iter().try_for_each(|(_, dir)| self.remove_artifact(dir))
    }

    /// Makes `dir` the checkpoint or the model that `write` saves. An earlier one stays until that
    /// is whole, and whatever else is in `dir` stays for good.
    pub fn save(
        &self,
        dir: &Path,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if file_type(dir).is_none() {
            return write(dir);
        }
        let staged = dir.with_file_name(STAGED);
        write(&staged)?;
        self.remove_artifact(dir)?;
        merge_into(&staged, dir)
    }

    /// Makes the best model, which is from `step`, the job's result, with the `report` of its scores.
    pub fn publish_best_model(&mut self, step: u64, report: &Value) -> Result<(), Error> {
        let (best, model) = (self.best_model(step), self.path(MODEL));
        let (best, staged) = (best.canonicalize().unwrap_or(best), self.path(STAGED));
        for file in model_files(&best, &self.head_names()) {
            let copy = staged.join(file.strip_prefix(&best).expect("a model's files are in it"));
            link_or_copy(&file, &copy).map_err(Error::io("write", &copy))?;
        }
        self.remove_artifact(&model)?;
        merge_into(&staged, &model)?;
        self.reserve([self.path(METRICS)])?;
        save_json(self.path(METRICS), report)
    }

    pub fn publish_report(&mut self, html: &str) -> Result<(), Error> {
        self.reserve([self.path(results::REPORT)])?;
        Ok(AtomicFile::save(self.path(results::REPORT), html.as_bytes())?)
    }

    pub fn finish(&mut self, finished: Finished) -> Result<(), Error> {
        self.status.finished = Some(finished);
        self.save_status()
    }

    /// Whether `test/` holds predictions that the job wrote.
    pub fn has_predictions(&self) -> bool {
        let results = self.status.results(&self.dir);
        results.iter().any(|file| file.starts_with(self.path(TEST)) && file.exists())
    }

    /// Has a task `predict` into `dir`, and records the files that this makes as the job's.
    pub fn save_predictions(
        &mut self,
        dir: &Path,
        predict: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let own = self.status.results(&self.dir);
        let usual = results::FILES.map(|name| dir.join(name));
        // Recorded first, so that a job which is killed while it writes them still knows them.
        self.reserve(usual.clone())?;
        let list = || if dir.is_dir() { leaves(dir) } else { Ok(Vec::new()) };
        let before = list()?;
        let predicted = predict();
        let new = list()?.into_iter().filter(|file| !before.contains(file) || usual.contains(file));
        self.status.set_results(&self.dir, own.into_iter().chain(new).filter(|file| is_file(file)));
        predicted.and(self.save_status())
    }

    /// Records that the job will write these `files`, and sets aside what else has their names.
    fn reserve(&mut self, files: impl IntoIterator<Item = PathBuf>) -> Result<(), Error> {
        let mut own = self.status.results(&self.dir);
        for file in files {
            if !(own.contains(&file) && is_file(&file)) {
                set_aside(&file)?;
                own.push(file);
            }
        }
        self.status.set_results(&self.dir, own);
        self.save_status()
    }

    fn checkpoints(&self) -> Result<Vec<(u64, PathBuf)>, Error> {
        self.steps_in(CHECKPOINTS, |dir| {
            [MANIFEST, WEIGHTS].iter().any(|name| dir.join(name).exists())
        })
    }

    fn best_models(&self) -> Result<Vec<(u64, PathBuf)>, Error> {
        self.steps_in(BEST, |dir| dir.join(ENCODER).join(MANIFEST).exists())
    }

    /// The folders called `step-N` in the folder `name`, earliest first. One that fails `is_saved`
    /// holds only what a user put there.
    fn steps_in(
        &self,
        name: &str,
        is_saved: fn(&Path) -> bool,
    ) -> Result<Vec<(u64, PathBuf)>, Error> {
        let numbered = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let step = name.strip_prefix("step-")?.parse().ok()?;
            (name == step_name(step) && is_saved(&path)).then_some((step, path))
        };
        let mut steps = Vec::from_iter(entries(&self.path(name))?.into_iter().filter_map(numbered));
        steps.sort_unstable();
        Ok(steps)
    }
}

fn step_name(step: u64) -> String {
    format!("step-{step}")
}

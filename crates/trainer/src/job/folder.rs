//! A job's output folder. Everything in it appears and disappears by a rename, so that a job that
//! is killed at any moment can resume.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use diptych_artifact::AtomicFile;
use serde_json::Value;

use super::description::{Description, Identity};
use super::state::LoopState;
use crate::files::{entries, is_leftover, link_tree, remove, remove_now, save_json};
use crate::logs::{CHART, LOG, TENSORBOARD};
use crate::step::Checkpoint;
use crate::{Error, TrainingOptions};

pub(super) const METRICS: &str = "metrics.json";
pub(super) const TEST: &str = "test";
pub(super) const MODEL: &str = "model";
const CHECKPOINTS: &str = "checkpoints";
/// The best model so far, and those that were the best at a kept checkpoint.
const BEST: &str = "best";
const JOB: &str = "job.toml";
const DATA_REPORT: &str = "data_report.json";
/// The first file that a job writes. It marks the folder as that job's.
const IDENTITY: &str = "identity.json";
const LOCK: &str = ".lock";
/// All that a job writes, in the order in which overwriting removes it.
const OUTPUTS: [&str; 11] =
    [CHECKPOINTS, BEST, MODEL, METRICS, TEST, LOG, TENSORBOARD, CHART, DATA_REPORT, JOB, IDENTITY];

/// The folder, locked for as long as this lives if it is to be written.
pub(super) struct Folder {
    dir: PathBuf,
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
        let outputs =
            OUTPUTS.iter().map(|name| dir.join(name)).chain(options.write_batches.clone());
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
        let folder = Self { dir: dir.to_owned(), _lock: Some(lock(dir)?) };
        check_vacant(dir, options)?;
        Self::check_job(dir, options, description)?;
        Ok(folder)
    }

    /// The chief's folder, for another worker to read.
    pub fn of_chief(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), _lock: None }
    }

    /// The checkpoint to resume from.
    pub fn last_checkpoint(
        &self,
        description: &Description,
    ) -> Result<Option<Checkpoint<LoopState>>, Error> {
        let Some((step, path)) = self.steps_in(CHECKPOINTS)?.pop() else { return Ok(None) };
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
    pub fn begin(
        &self,
        options: &TrainingOptions,
        description: &Description,
        summary: &str,
        findings: &Value,
    ) -> Result<(), Error> {
        for name in ["", CHECKPOINTS, BEST, TENSORBOARD, TEST] {
            entries(&self.path(name))?
                .iter()
                .filter(|path| is_leftover(path))
                .try_for_each(|path| remove_now(path))?;
        }
        if options.overwrite {
            OUTPUTS.iter().try_for_each(|name| remove(&self.path(name)))?;
        }
        save_json(self.path(IDENTITY), &description.identity)?;
        let job = format!("# {summary}\n{}", description.to_toml(&self.dir));
        AtomicFile::save(self.path(JOB), job.as_bytes())?;
        save_json(self.path(DATA_REPORT), findings)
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
        self.steps_in(CHECKPOINTS)?.iter().rev().skip(count).try_for_each(|(_, path)| remove(path))
    }

    /// Removes the best models that neither the job as it stands nor any checkpoint refers to.
    pub fn remove_unused_models(&self, current: Option<u64>) -> Result<(), Error> {
        let mut unused = self.steps_in(BEST)?;
        unused.retain(|&(step, _)| Some(step) != current);
        for (_, checkpoint) in self.steps_in(CHECKPOINTS)? {
            if !unused.is_empty() {
                let used = Checkpoint::<LoopState>::read_progress(&checkpoint)
                    .and_then(|state| state.best_step());
                unused.retain(|&(step, _)| Some(step) != used);
            }
        }
        unused.iter().try_for_each(|(_, path)| remove(path))
    }

    /// Makes `model` whatever `write` saves. An earlier one stays until that is whole.
    pub fn publish_model(
        &self,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let (staged, model) = (self.path(".diptych-new-model.tmp"), self.path(MODEL));
        write(&staged)?;
        remove(&model)?;
        fs::rename(&staged, &model).map_err(Error::io("create", &model))?;
        Ok(model)
    }

    pub fn publish_best_model(&self, step: u64) -> Result<PathBuf, Error> {
        self.publish_model(|dir| {
            link_tree(&self.best_model(step), dir).map_err(Error::io("write", dir))
        })
    }

    /// The folders called `step-N` in the folder `name`, earliest first.
    fn steps_in(&self, name: &str) -> Result<Vec<(u64, PathBuf)>, Error> {
        let numbered = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let step = name.strip_prefix("step-")?.parse().ok()?;
            (name == step_name(step)).then_some((step, path))
        };
        let mut steps = Vec::from_iter(entries(&self.path(name))?.into_iter().filter_map(numbered));
        steps.sort_unstable();
        Ok(steps)
    }
}

fn step_name(step: u64) -> String {
    format!("step-{step}")
}

/// The system lets go of the lock when the process ends, however that happens.
fn lock(dir: &Path) -> Result<File, Error> {
    let path = dir.join(LOCK);
    let file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(Error::io("write in", dir))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(Error::InUse { dir: dir.to_owned() }),
        // Some network file systems have no locks, which is no reason not to train on them.
        Err(TryLockError::Error(cause)) => {
            log::warn!(
                "cannot lock {}, so nothing keeps a second job out: {cause}",
                path.display()
            );
        }
    }
    Ok(file)
}

fn check_vacant(dir: &Path, options: &TrainingOptions) -> Result<(), Error> {
    let is_empty = entries(dir)?.iter().all(|path| path.ends_with(LOCK) || is_leftover(path));
    let is_checkpoint = |path: &PathBuf| Checkpoint::<LoopState>::read_progress(path).is_some();
    let has_job =
        dir.join(IDENTITY).exists() || entries(&dir.join(CHECKPOINTS))?.iter().any(is_checkpoint);
    let remedy = if is_empty || has_job && (options.resume || options.overwrite) {
        return Ok(());
    } else if has_job {
        "go on with its job (--resume, or `resume` in Rust), or replace that job's results (--overwrite, or `overwrite`)"
    } else if options.resume {
        "name the folder of a job; this one holds none to resume"
    } else if let Some(path) = OUTPUTS.iter().map(|name| dir.join(name)).find(|path| path.exists())
    {
        // What no job wrote is never removed, even if it has the name of a job's result.
        return Err(Error::Foreign { path });
    } else if options.overwrite {
        return Ok(());
    } else {
        "write there all the same (--overwrite, or `overwrite` in Rust)"
    };
    Err(Error::Occupied { dir: dir.to_owned(), remedy })
}

//! `train`: a job from flags, a job file, or both.

mod display;
mod flags;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use clap::Args;
use diptych::encoder::EncoderOptions;
use diptych::trainer::{self, Job, JobFile, TrainingOptions};

use crate::failure::{Interrupted, Usage};
use crate::options::limit_tokenizer_threads;
use crate::signals::StopRequest;
use crate::stdout;

#[derive(Args)]
#[command(args_override_self = true)]
#[command(
    override_usage = "diptych train <TASK> --model <HANDLE> --train <FILE> --out <DIR> [OPTIONS]\n       \
                            diptych train --config <JOB.toml> [OPTIONS]"
)]
pub struct Train {
    /// A TOML file of these options, such as an earlier job's job.toml. It may have several
    /// [tasks.NAME] to train together. Flags override it.
    #[arg(long, value_name = "JOB.toml", help_heading = "Job")]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: flags::Flags,
}

impl Train {
    pub fn run(self, offline: bool) -> Result<()> {
        let stop = StopRequest::default();
        let (file, job) = self.job(offline, &stop).map_err(|error| match error {
            // A file could not be read, which is no fault of the arguments.
            trainer::Error::Task(_) => anyhow::Error::from(error),
            error => Usage::of(error).into(),
        })?;
        let text_of = |name| file.get(name).map(|text| text.to_string_lossy());
        limit_tokenizer_threads(text_of("threads").map(|text| text.parse()).transpose()?)?;
        match text_of("compile_only") {
            Some(target) => stdout::json_lines([job.compile_only(&target)?]),
            None => train(job, &stop),
        }
    }

    fn job(self, offline: bool, stop: &StopRequest) -> Result<(JobFile, Job), trainer::Error> {
        let mut file = JobFile::new();
        for (name, text) in self.flags.0 {
            file = file.set(name, text)?;
        }
        if let Some(path) = self.config {
            file = file.with_file(path)?;
        }
        if file.get("compile_only").is_some() {
            // Compiling writes nothing, so it needs no folder.
            file = file.set("out", "unused")?;
        }
        let mut training = TrainingOptions::new().stop_flag(stop.flag.clone());
        if let Some(text) = std::env::var_os("TF_CONFIG") {
            training = training.cluster(text.to_string_lossy().into_owned());
        }
        let engine = EncoderOptions::new().offline(offline).install_runtime(true);
        file.job_with(engine, training).map(|job| (file, job))
    }
}

fn train(job: Job, stop: &StopRequest) -> Result<()> {
    let display = Arc::new(Mutex::new(None::<display::Display>));
    let shared = Arc::clone(&display);
    let job = job.on_compile(move |is_compiling| {
        if let Some(display) = lock(&shared).as_mut() {
            display.show_compiling(is_compiling);
        }
    });
    let result = job.run_with_progress(|progress| {
        let start = || {
            if let Err(cause) = stop.listen("this step to save a checkpoint") {
                log::warn!("an interrupt will end the job without a checkpoint: {cause}");
            }
            display::Display::new(progress)
        };
        lock(&display).get_or_insert_with(start).show(progress);
    });
    drop(lock(&display).take());
    match result {
        Err(error @ trainer::Error::Stopped { .. }) if stop.signal() != 0 => {
            Err(Interrupted { message: error.to_string(), signal: stop.signal() }.into())
        }
        Ok(outcome) if !outcome.is_chief() => {
            log::info!("the chief has saved the model of step {}", outcome.model_step());
            Ok(())
        }
        result => {
            let outcome = result?;
            log::info!(
                "the model of step {} is in {}",
                outcome.model_step(),
                outcome.model_dir().display()
            );
            stdout::scores(outcome)
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

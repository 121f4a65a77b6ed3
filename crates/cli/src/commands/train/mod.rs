mod aliases;
mod display;
mod flags;
mod job_file;
mod task;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::trainer::{self, Job, Mix, TrainingOptions};

use crate::failure::{Interrupted, Usage};
use crate::options::engine::EngineArgs;
use crate::options::{MODEL_HELP, given, refuse_flags, set};
use crate::signals::StopRequest;
use crate::stdout;
use task::{Section, TaskArgs};

#[derive(Args)]
#[command(mut_args = aliases::complete, args_override_self = true)]
#[command(mut_arg("task", |arg| arg.required_unless_present("config")))]
#[command(mut_arg("train", |arg| arg.required_unless_present("config")))]
#[command(
    override_usage = "diptych train <TASK> --model <HANDLE> --train <FILE> --out <DIR> [OPTIONS]\n       \
                            diptych train --config <JOB.toml> [OPTIONS]"
)]
pub struct Train {
    /// A TOML file of these options, such as an earlier job's job.toml, or of several [tasks.NAME]; flags override it
    #[arg(long, value_name = "JOB.toml")]
    config: Option<PathBuf>,
    #[arg(long, value_name = "HANDLE", required_unless_present = "config", help = MODEL_HELP)]
    model: Option<PathBuf>,
    /// The folder for the model, checkpoints and logs
    #[arg(long, value_name = "DIR", required_unless_present_any = ["config", "compile_only"])]
    out: Option<PathBuf>,
    /// Do not train: compile the largest step for a card (h100) or a TPU slice (v5e:2x2), and say whether it fits
    #[arg(long, value_name = "TARGET")]
    compile_only: Option<String>,
    /// The name to save the head under [default: the task's]
    #[arg(long, value_name = "NAME")]
    head: Option<String>,
    #[command(flatten)]
    inherited: aliases::InheritedFlags,
    #[command(flatten)]
    training: flags::TrainingFlags,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

fn missing(key: &str) -> Usage {
    Usage(format!("the job has no `{key}`\nhelp: set it in the job file, or on the command line"))
}

impl Train {
    pub fn run(self, offline: bool) -> Result<()> {
        let (train, sections) = match &self.config {
            Some(path) => job_file::merge(path, self.task.reading.encoding)?,
            None => (self, Vec::new()),
        };
        train.train(sections, offline)
    }

    fn train(self, sections: Vec<(String, Section)>, offline: bool) -> Result<()> {
        let model = self.model.ok_or_else(|| missing("model"))?;
        let out = self
            .out
            .or(self.compile_only.as_ref().map(|_| PathBuf::new()))
            .ok_or_else(|| missing("out"))?;
        let mut tasks = Vec::from_iter(sections.into_iter().map(|(name, section)| {
            (Some(name), section.mix(), section.auxiliary == Some(true), section.task)
        }));
        let reading = self.task.reading;
        if tasks.is_empty() {
            tasks.push((self.head, Mix::new(), false, self.task));
        } else {
            refuse_flags(
                self.task.given().chain(given!(self: head)),
                "a job whose [tasks.NAME] each have their own",
            )?;
        }
        let (mut job, mut has_dev) = (Job::new(model, out), false);
        for (name, mix, is_auxiliary, mut task) in tasks {
            [task.train, task.dev, task.test] =
                self.inherited.place([task.train, task.dev, task.test])?;
            task.reading = task.reading.or(reading);
            has_dev |= task.dev.is_some() && !is_auxiliary;
            job = task.add_to(job, name, mix)?;
        }

        let stop = StopRequest::default();
        let tf_config =
            std::env::var_os("TF_CONFIG").map(|text| text.to_string_lossy().into_owned());
        let training = set(self.training.into_options(), tf_config, TrainingOptions::cluster);
        let training = (self.inherited.apply(training.stop_flag(stop.flag.clone())))
            .and_then(|training| training.check_job(has_dev).map(|()| training))
            .map_err(Usage::of)?;
        let encoder = self.engine.apply(offline)?;
        encoder.check_for_training().map_err(Usage::of)?;
        let job = job.encoder(encoder).training(training);
        if let Some(target) = self.compile_only {
            return stdout::json_lines([job.compile_only(&target)?]);
        }

        let mut display = None;
        let result = job.run_with_progress(|progress| {
            let start = || {
                if let Err(cause) = stop.listen() {
                    log::warn!("an interrupt will end the job without a checkpoint: {cause}");
                }
                display::Display::new(progress)
            };
            display.get_or_insert_with(start).show(progress);
        });
        drop(display);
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
                    "saved the model of step {} in {}",
                    outcome.model_step(),
                    outcome.model_dir().display()
                );
                stdout::json_lines([outcome])
            }
        }
    }
}

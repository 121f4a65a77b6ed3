mod aliases;
mod display;
mod flags;
mod job_file;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::qa::metrics::Metric;
use diptych::qa::{self, QaJob};
use diptych::trainer::{self, TrainingOptions};

use crate::failure::{Interrupted, Usage};
use crate::options::{EngineArgs, MODEL_HELP, WindowArgs, metric_parser, set};
use crate::output::Output;
use crate::signals::StopRequest;

#[derive(Args)]
#[command(mut_args = aliases::complete, args_override_self = true)]
#[command(
    override_usage = "diptych train <TASK> --model <HANDLE> --train <FILE> --out <DIR> [OPTIONS]\n       \
                            diptych train --config <JOB.toml> [OPTIONS]"
)]
pub struct Train {
    /// What to train the model for
    #[arg(required_unless_present = "config")]
    task: Option<Task>,
    /// A TOML file of these options, such as an earlier job's job.toml; flags override it
    #[arg(long, value_name = "JOB.toml")]
    config: Option<PathBuf>,
    #[arg(long, value_name = "HANDLE", required_unless_present = "config", help = MODEL_HELP)]
    model: Option<PathBuf>,
    /// Questions with answers: SQuAD-style JSON, or JSON Lines, CSV or TSV; `-` is standard input
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    train: Option<PathBuf>,
    /// Questions to evaluate on; the model with the best F1 is kept
    #[arg(long, value_name = "FILE")]
    dev: Option<PathBuf>,
    /// Questions for the kept model to answer, into DIR/test
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// The folder for the model, checkpoints and logs
    #[arg(long, value_name = "DIR", required_unless_present_any = ["config", "compile_only"])]
    out: Option<PathBuf>,
    /// Do not train: compile the largest step for a card (h100) or a TPU slice (v5e:2x2), and say whether it fits
    #[arg(long, value_name = "TARGET")]
    compile_only: Option<String>,
    /// The metric [default: by the dev file's layout and language]
    #[arg(long, value_parser = metric_parser())]
    metric: Option<Metric>,
    #[command(flatten)]
    inherited: aliases::InheritedFlags,
    #[command(flatten)]
    training: flags::TrainingFlags,
    #[command(flatten)]
    windows: WindowArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Task {
    /// Extractive question answering
    Qa,
}

impl Train {
    pub fn run(self, offline: bool) -> Result<()> {
        match &self.config {
            Some(path) => job_file::merge(path)?.train(offline),
            None => self.train(offline),
        }
    }

    fn train(self, offline: bool) -> Result<()> {
        let missing = |key: &str| {
            Usage(format!(
                "the job has no `{key}`\nhelp: set it in the job file, or on the command line"
            ))
        };
        let Task::Qa = self.task.ok_or_else(|| missing("task"))?;
        let model = self.model.ok_or_else(|| missing("model"))?;
        let out = self
            .out
            .or(self.compile_only.as_ref().map(|_| PathBuf::new()))
            .ok_or_else(|| missing("out"))?;
        let [train, dev, test] = self.inherited.place([self.train, self.dev, self.test])?;
        let train = train.ok_or_else(|| missing("train"))?;

        let stop = StopRequest::default();
        let tf_config =
            std::env::var_os("TF_CONFIG").map(|text| text.to_string_lossy().into_owned());
        let training = set(self.training.into_options(), tf_config, TrainingOptions::cluster);
        let training = (self.inherited.apply(training.stop_flag(stop.flag.clone())))
            .and_then(|training| training.check_job(dev.is_some()).map(|()| training))
            .map_err(|error| Usage(error.to_string()))?;
        let options = self.windows.apply(self.engine.apply_for_training(offline)?);
        let mut job = QaJob::new(model, train, out).options(options).training(training);
        job = set(job, dev, QaJob::dev);
        job = set(job, test, QaJob::test);
        job = set(job, self.metric, QaJob::metric);
        if let Some(target) = self.compile_only {
            return Output::Stdout.json_lines([job.compile_only(&target)?]);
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
            Err(qa::Error::Trainer(error @ trainer::Error::Stopped { .. }))
                if stop.signal() != 0 =>
            {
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
                Output::Stdout.json_lines([outcome])
            }
        }
    }
}

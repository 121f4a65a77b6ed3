//! `diptych train qa`, from Rust.

use std::path::PathBuf;

use diptych_data::QaDataset;
use diptych_trainer::job::{Description, Ending, Evaluator, Finished, Job, Work};
use diptych_trainer::{Blueprint, Outcome, Progress, Sizing, TrainingOptions};
use serde::Deserialize;
use serde_json::json;

use super::dev::{Dev, check_predictable};
use super::reader::content_digest;
use super::scorer::Stoppable;
use super::setup::Setup;
use crate::answerer::{QaOptions, QuestionAnswerer};
use crate::error::{Error, Result};
use crate::metrics::Metric;
use crate::settings::Settings;

/// Fine-tunes a model to answer questions, and saves it with its checkpoints and logs.
///
/// ```no_run
/// use diptych_qa::{QaJob, QuestionAnswerer};
///
/// let outcome = QaJob::new("google-bert/bert-base-uncased", "train.json", "run").dev("dev.json").run()?;
/// let answerer = QuestionAnswerer::load(outcome.model_dir())?;
/// # Ok::<(), diptych_qa::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct QaJob {
    model: PathBuf,
    train: PathBuf,
    out: PathBuf,
    dev: Option<PathBuf>,
    test: Option<PathBuf>,
    metric: Option<Metric>,
    options: QaOptions,
    training: TrainingOptions,
}

impl QaJob {
    /// A job that trains the `model` of any handle on the file `train`, and writes to the folder `out`.
    pub fn new(
        model: impl Into<PathBuf>,
        train: impl Into<PathBuf>,
        out: impl Into<PathBuf>,
    ) -> Self {
        let (model, train, out) = (model.into(), train.into(), out.into());
        let (options, training) = Default::default();
        Self { model, train, out, dev: None, test: None, metric: None, options, training }
    }

    /// Evaluates on this file. The model with the best F1 is the one that is saved.
    pub fn dev(self, file: impl Into<PathBuf>) -> Self {
        Self { dev: Some(file.into()), ..self }
    }

    /// Has the saved model answer this file, into the folder `test`.
    pub fn test(self, file: impl Into<PathBuf>) -> Self {
        Self { test: Some(file.into()), ..self }
    }

    /// The metric, in place of the one that suits the dev file's layout and language.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// The engine, and the window and answer settings, which the saved model remembers.
    pub fn options(self, options: QaOptions) -> Self {
        Self { options, ..self }
    }

    /// How to train.
    pub fn training(self, training: TrainingOptions) -> Self {
        Self { training, ..self }
    }

    /// Runs the job to its end.
    pub fn run(&self) -> Result<Outcome> {
        self.run_with_progress(|_| {})
    }

    /// Runs the job, and tells `on_progress` how far it has come.
    pub fn run_with_progress(&self, mut on_progress: impl FnMut(Progress)) -> Result<Outcome> {
        self.training.check_job(self.dev.is_some())?;
        Job::check_folder(&self.out, &self.training)?;
        let train = QaDataset::read(&self.train)?;
        let [dev, test] =
            [&self.dev, &self.test].map(|file| file.as_ref().map(QaDataset::read).transpose());
        let (dev, test) = (dev?, test?);
        let (mut setup, blueprint) = Setup::open(&self.model, &self.options, &self.training)?;
        [&train].into_iter().chain(&dev).for_each(|dataset| setup.adapt_to(dataset));

        let dev =
            dev.as_ref().map(|dev| (dev, self.metric.unwrap_or_else(|| Metric::for_dataset(dev))));
        let job =
            Job::new(&self.out, &self.training, self.describe(&setup, &blueprint, &train, dev)?)?;
        let evaluator = dev.map(|(dev, metric)| Dev::new(&setup, dev, metric)).transpose()?;
        // A test file with no labels may not show its layout, yet "no answer" must be spelled for it.
        let test = test.as_ref().map(|test| {
            let telling =
                if test.is_labelled() { test } else { dev.map_or(&train, |(dev, _)| dev) };
            (test, self.metric.unwrap_or_else(|| Metric::for_dataset(telling)))
        });
        test.map(|(test, metric)| check_predictable(&setup, test, metric)).transpose()?;

        let (examples, findings) = setup.examples(&train, &self.training)?;
        let evaluator = evaluator.as_ref().map(|dev| dev as &dyn Evaluator<Error>);
        let work = Work {
            blueprint,
            examples,
            findings: json!(findings),
            head_config: json!(setup.settings),
            evaluator,
        };
        let finished = match job.run(work, &mut on_progress)? {
            Ending::Led(finished) => finished,
            Ending::Followed(outcome) => return Ok(outcome),
        };
        if let Some((test, metric)) = test {
            predict(&finished, &setup, test, metric, &mut on_progress)?;
        }
        Ok(finished.outcome)
    }

    /// Compiles the job's largest step for a card (`h100`) or a TPU slice (`v5e:2x2`) that need not be
    /// at hand, and says whether it fits. Nothing is trained, and the output folder is not touched.
    pub fn compile_only(&self, target: &str) -> Result<Sizing> {
        let train = QaDataset::read(&self.train)?;
        let dev = self.dev.as_ref().map(QaDataset::read).transpose()?;
        let (mut setup, blueprint) = Setup::open(&self.model, &self.options, &self.training)?;
        [&train].into_iter().chain(&dev).for_each(|dataset| setup.adapt_to(dataset));
        let (examples, _) = setup.examples(&train, &self.training)?;
        Ok(Sizing::of(blueprint, &examples, &self.training, target)?)
    }

    fn describe(
        &self,
        setup: &Setup,
        blueprint: &Blueprint,
        train: &QaDataset,
        dev: Option<(&QaDataset, Metric)>,
    ) -> Result<Description> {
        let mut description = Description::new("qa", &self.options.encoder, &self.training)?;
        description.add_input("model", &self.model, Some(blueprint.digest()));
        description.add_input("train", &self.train, Some(content_digest(train)));
        if let (Some(file), Some((dev, _))) = (&self.dev, dev) {
            description.add_input("dev", file, Some(content_digest(dev)));
        }
        let metric = dev.map(|(_, metric)| metric).or(self.metric);
        description.add_settings(&json!({"metric": metric.map(|metric| metric.to_string())}));
        if let Some(file) = &self.test {
            description.add_input("test", file, None);
        }
        description.add_settings(&setup.settings);
        if setup.chosen.doc_stride.is_none() {
            description.leave_unsaid("doc_stride");
        }
        Ok(description)
    }
}

fn predict(
    finished: &Finished,
    setup: &Setup,
    test: &QaDataset,
    metric: Metric,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<()> {
    let settings = Settings::deserialize(&finished.head_config)
        .expect("the head's config was made from these");
    let scorer = setup.scorer(finished.saved_model()?, &finished.trainer)?;
    let decoder = settings.decoder(&Settings::default())?;
    let answerer = QuestionAnswerer::new(
        setup.windowing.clone(),
        decoder,
        Stoppable(scorer, finished.stop_check()),
    );
    let dir = finished.test_dir();
    answerer.predict_to_folder(test, &dir, Some(metric), |progress| {
        on_progress(finished.progress(progress.questions_done, progress.question_count));
    })?;
    log::info!("wrote the answers to {} in {}", test.name(), dir.display());
    Ok(())
}

//! Question answering as one of a job's tasks.

use std::path::PathBuf;

use diptych_data::{Columns, Input, QaDataset, ReadOptions};
use diptych_trainer::{Description, Prepared, Task, TaskContext, TaskError};
use serde_json::{Value, json};

use super::dev::{Dev, check_predictable};
use super::reader::content_digest;
use super::setup::Setup;
use crate::head::SpanHead;
use crate::metrics::Metric;
use crate::options::QaOptions;
use crate::settings::Settings;

/// Extractive question answering, for a [`Job`](diptych_trainer::Job) that has other tasks too.
#[derive(Clone, Debug)]
#[must_use]
pub struct QaTask {
    train: PathBuf,
    pub(super) dev: Option<PathBuf>,
    test: Option<PathBuf>,
    reading: ReadOptions,
    columns: Columns,
    metric: Option<Metric>,
    settings: Settings,
    /// The starting model's head to train on.
    pub(super) head: Option<String>,
}

impl QaTask {
    /// Trains on the questions in this file.
    pub fn new(train: impl Into<PathBuf>) -> Self {
        Self {
            train: train.into(),
            dev: None,
            test: None,
            reading: ReadOptions::new(),
            columns: Columns::new(),
            metric: None,
            settings: Settings::default(),
            head: None,
        }
    }

    /// Evaluates on this file. Its score is the F1.
    pub fn dev(self, file: impl Into<PathBuf>) -> Self {
        Self { dev: Some(file.into()), ..self }
    }

    /// Has the saved model answer this file.
    pub fn test(self, file: impl Into<PathBuf>) -> Self {
        Self { test: Some(file.into()), ..self }
    }

    /// The files' encoding, and whether their bad records are skipped.
    pub fn reading(self, reading: ReadOptions) -> Self {
        Self { reading, ..self }
    }

    /// The columns of a table or of flat JSON: the question is the text, the context is the second
    /// text, and the answer is the label.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// The metric, in place of the one that suits the dev file's layout and language.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// Takes the window and answer settings, which the saved model remembers, and the starting
    /// model's head to train on. The engine is the job's.
    pub fn options(self, options: &QaOptions) -> Self {
        Self { settings: options.settings, head: options.head.clone(), ..self }
    }

    fn metric_for(&self, dataset: &QaDataset) -> Metric {
        self.metric.unwrap_or_else(|| Metric::for_dataset(dataset))
    }

    fn describe(&self, setup: &Setup, train: &QaDataset, dev: Option<&QaDataset>) -> Description {
        let mut description = Description::of_task("qa");
        description.add_input("train", &self.train, Some(content_digest(train)));
        for (name, file, digest) in
            [("dev", &self.dev, dev.map(content_digest)), ("test", &self.test, None)]
        {
            file.iter().for_each(|file| description.add_input(name, file, digest.clone()));
        }
        let metric = dev.map(|dev| self.metric_for(dev)).or(self.metric);
        description.add_settings(&json!({"metric": metric.map(|metric| metric.to_string())}));
        description.add_settings(&self.reading);
        description.add_settings(&self.columns);
        description.add_settings(&setup.settings);
        if setup.chosen.doc_stride.is_none() {
            description.leave_unsaid("doc_stride");
        }
        description
    }
}

impl Task for QaTask {
    type Head = SpanHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<SpanHead>, TaskError> {
        diptych_trainer::register_error_kind(crate::Error::kind);
        let read = |file: &PathBuf| {
            QaDataset::read_with(Input::new(file).options(&self.reading), &self.columns)
                .map_err(crate::Error::from)
        };
        let (train, [dev, test]) =
            (read(&self.train)?, [&self.dev, &self.test].map(|file| file.as_ref().map(read)));
        let (dev, test) = (dev.transpose()?, test.transpose()?);
        let remembered = match &self.head {
            Some(name) => Some(context.config_of_head::<SpanHead>(name)?),
            None => context.trained_config::<SpanHead>()?,
        };
        // A job keeps the limit that it began with, whatever the default would now be.
        let resumed = context.resumed_setting("max_answer_length").and_then(Value::as_u64);
        let max_answer_length =
            self.settings.max_answer_length.or(resumed.map(|limit| limit as usize));
        let chosen = Settings { max_answer_length, ..self.settings };
        let was_allowed =
            remembered.as_ref().is_some_and(|config| config.settings.allow_no_answer == Some(true));
        let mut setup = Setup::new(context.preprocessor(), context.backbone(), chosen, remembered)?;
        setup.data = diptych_rows::training_data(&self.columns);
        [&train].into_iter().chain(&dev).for_each(|dataset| setup.adapt_to(dataset));
        setup.check_teaches_abstaining(&train, was_allowed);
        let (examples, findings) = setup.examples(&train, context.options())?;
        let description = self.describe(&setup, &train, dev.as_ref());

        // A test file with no labels may not show its layout, yet "no answer" must be spelled for it.
        let test = test.map(|test| {
            let telling = if test.is_labelled() { &test } else { dev.as_ref().unwrap_or(&train) };
            (self.metric_for(telling), test)
        });
        let dev = dev.map(|dev| (self.metric_for(&dev), dev));
        let dev = dev.map(|(metric, dev)| Dev::new(setup.clone(), dev, metric)).transpose()?;
        test.iter().try_for_each(|(metric, test)| check_predictable(&setup, test, *metric))?;

        let mut prepared = Prepared::new(setup.config(), examples, setup.window_length())
            .keep_trained_head(true)
            .source_head(self.head.clone())
            .described(description, json!(findings));
        if let Some(dev) = dev {
            prepared =
                prepared.dev(move |model, on_progress| Ok(dev.evaluate(model, on_progress)?));
        }
        if let Some((metric, test)) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                setup.answerer(model)?.predict_to_folder(&test, dir, Some(metric), |progress| {
                    on_progress(progress.questions_done, progress.question_count);
                })?;
                Ok(())
            });
        }
        Ok(prepared)
    }
}

//! Question answering as one of a job's tasks.

use diptych_data::{Columns, DataSource, QaDataset, QaExample, ReadOptions};
use diptych_preprocessor::Preprocessor;
use diptych_trainer::{
    Description, Prepared, Task, TaskContext, TaskError, Teacher, Teachers, dev_data,
};
use serde_json::{Value, json};

use super::dev::{Dev, check_predictable};
use super::reader::content_digest;
use super::setup::Setup;
use super::{dev_share, teaching};
use crate::head::SpanHead;
use crate::metrics::Metric;
use crate::options::QaOptions;
use crate::settings::Settings;

/// Extractive question answering, for a [`Job`](diptych_trainer::Job) that has other tasks too.
#[derive(Clone, Debug)]
#[must_use]
pub struct QaTask {
    train: DataSource,
    dev: Option<DataSource>,
    dev_share: Option<f64>,
    test: Option<DataSource>,
    teacher: Option<Teacher>,
    reading: ReadOptions,
    columns: Columns,
    metric: Option<Metric>,
    settings: Settings,
    /// The starting model's head to train on.
    pub(super) head: Option<String>,
}

impl QaTask {
    /// Trains on the questions in this file, or in memory.
    pub fn new(train: impl Into<DataSource>) -> Self {
        Self {
            train: train.into(),
            dev: None,
            dev_share: None,
            test: None,
            teacher: None,
            reading: ReadOptions::new(),
            columns: Columns::new(),
            metric: None,
            settings: Settings::default(),
            head: None,
        }
    }

    /// Evaluates on this file. Its score is the F1.
    pub fn dev(self, file: impl Into<DataSource>) -> Self {
        Self { dev: Some(file.into()), ..self }
    }

    /// Evaluates on this share of the training questions, which are then not trained on. The job's seed draws whole
    /// passages.
    pub fn dev_share(self, share: f64) -> Self {
        Self { dev_share: Some(share), ..self }
    }

    /// Also learns from a teacher's start and end logits, which need the same tokens. Questions then need no answers.
    pub fn teacher(self, teacher: Teacher) -> Self {
        Self { teacher: Some(teacher), ..self }
    }

    pub(super) fn has_dev(&self) -> bool {
        self.dev.is_some() || self.dev_share.is_some()
    }

    /// Has the saved model answer this file.
    pub fn test(self, file: impl Into<DataSource>) -> Self {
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
        description.add_data("train", Some(&self.train), Some(content_digest(train)));
        description.add_data("dev", self.dev.as_ref(), dev.map(content_digest));
        description.add_data("test", self.test.as_ref(), None);
        description.add_settings(&json!({"dev_share": self.dev_share}));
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
        dev_data::check_share(self.dev_share, self.dev.is_some())?;
        let read = |file: &DataSource| {
            QaDataset::read_with(file.input().options(&self.reading), &self.columns)
                .map_err(crate::Error::from)
        };
        let mut train = read(&self.train)?;
        let extra = self.teacher.as_ref().and_then(Teacher::unlabelled_data);
        let [dev, test, extra] =
            [self.dev.as_ref(), self.test.as_ref(), extra].map(|file| file.map(read).transpose());
        let (mut dev, test, extra) = (dev?, test?, extra?);
        if let Some(share) = self.dev_share {
            let [rest, chosen] = dev_share::split(&train, share, context.seed())?;
            (train, dev) = (rest, Some(chosen));
        }
        let overlap = dev.as_ref().map_or(0, |dev| dev_share::count_overlap(&train, dev));
        let teachers = self
            .teacher
            .as_ref()
            .map(|teacher| Teachers::<SpanHead>::open(teacher, context))
            .transpose()?;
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
        let setup_for = |preprocessor: &Preprocessor| {
            Setup::new(preprocessor, context.backbone(), chosen, remembered.clone())
        };
        let mut setup = setup_for(context.preprocessor())?;
        setup.data = diptych_rows::training_data(&self.columns);
        [&train].into_iter().chain(&dev).for_each(|dataset| setup.adapt_to(dataset));
        setup.check_teaches_abstaining(&train, was_allowed);
        // A teacher labels the questions that have no answers, which would otherwise be dropped.
        let is_own = |example: &QaExample| teachers.is_none() || example.is_labelled();
        let own = train
            .examples()
            .iter()
            .any(is_own)
            .then(|| train.part(train.name().into(), train.examples().iter().map(is_own)));
        let (windows, findings) =
            own.as_ref().map(|own| setup.examples(own, context.options())).transpose()?.unzip();
        let mut findings = findings.map_or(json!({}), |findings| json!(findings));
        let mut description = self.describe(&setup, &train, dev.as_ref());
        let examples = match &teachers {
            None => windows.expect("a file has a question"),
            Some(teachers) => {
                let others = train.examples().iter().filter(|example| !is_own(example));
                let unlabelled =
                    teaching::unlabelled(others.chain(extra.iter().flat_map(QaDataset::examples)))?;
                let (parts, count) =
                    ([own.as_ref(), unlabelled.as_ref()], windows.map_or(0, |it| it.len()));
                let examples = teaching::taught_windows(
                    teachers,
                    parts,
                    count,
                    &setup_for,
                    &mut description,
                    context,
                )?;
                findings["unlabelled_windows"] = (examples.len() - count).into();
                examples
            }
        };
        if overlap > 0 {
            findings["also_in_dev"] = overlap.into();
        }

        // A test file with no labels may not show its layout, yet "no answer" must be spelled for it.
        let test = test.map(|test| {
            let telling = if test.is_labelled() { &test } else { dev.as_ref().unwrap_or(&train) };
            (self.metric_for(telling), test)
        });
        let dev_windows = dev.as_ref().map(|dev| setup.windows(dev, context.options()));
        let dev = dev.map(|dev| (self.metric_for(&dev), dev));
        let dev = dev.map(|(metric, dev)| Dev::new(setup.clone(), dev, metric)).transpose()?;
        test.iter().try_for_each(|(metric, test)| check_predictable(&setup, test, *metric))?;

        let soft_targets = teachers.as_ref().map(Teachers::soft_targets);
        let mut prepared = Prepared::new(setup.config(), examples, setup.window_length())
            .keep_trained_head(true)
            .source_head(self.head.clone())
            .configured(move |head: &mut SpanHead| head.soft_targets = soft_targets)
            .dev_examples(dev_windows.transpose()?)
            .described(description, findings);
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

    fn runs_a_model(&self) -> bool {
        self.teacher.is_some()
    }
}

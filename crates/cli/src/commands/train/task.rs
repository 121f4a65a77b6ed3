//! The flags of one task, which are also the keys of a job file's `[tasks.NAME]`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, ValueEnum};
use diptych::qa::QaTask;
use diptych::qa::metrics::Metric;
use diptych::tasks::{ClassifyTask, MaskedLmTask, MatchTask, TagTask};
use diptych::trainer::{Job, Mix};

use super::{aliases, missing};
use crate::options::columns::ColumnArgs;
use crate::options::labels::listed_labels;
use crate::options::model::AnswerArgs;
use crate::options::reading::ReadArgs;
use crate::options::{given, metric_parser, refuse_flags, set, set_each};

const HEADS: &str = "Labels and heads";

#[derive(Args)]
pub struct TaskArgs {
    /// What to train the model for
    task: Option<Task>,
    /// The labelled records, or plain text for mlm; `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub train: Option<PathBuf>,
    /// Records to evaluate on; the model that does best on them is kept
    #[arg(long, value_name = "FILE")]
    pub dev: Option<PathBuf>,
    /// Records for the kept model to predict, into DIR/test
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,

    /// qa: the metric [default: by the dev file's layout and language]
    #[arg(long, value_parser = metric_parser(), help_heading = HEADS)]
    metric: Option<Metric>,
    /// The labels in order, with commas between them; a file may then give their indices [default: the training file's]
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, help_heading = HEADS)]
    labels: Option<Vec<String>>,
    /// The same, from a JSON object of each label's index
    #[arg(long, value_name = "FILE", conflicts_with = "labels", help_heading = HEADS)]
    label_map: Option<PathBuf>,
    /// classify, match: of two labels, the one that means yes, where their names do not tell
    #[arg(long, value_name = "NAME", help_heading = HEADS)]
    positive_label: Option<String>,
    /// classify, match: take the labels as scores to predict [default: if any has a fraction]
    #[arg(long, help_heading = HEADS)]
    regression: Option<bool>,
    /// match: how far the probability of text_b should exceed that of text_b_neg [default: 0.5]
    #[arg(long, value_name = "X", help_heading = HEADS)]
    margin: Option<f64>,
    /// tag: score whole sequences of tags with a CRF
    #[arg(long, help_heading = HEADS)]
    crf: Option<bool>,
    /// tag: multiplies the learning rate of the CRF's transitions [default: 1]
    #[arg(long, value_name = "X", help_heading = HEADS)]
    crf_rate_factor: Option<f64>,
    /// mlm: the share of tokens to predict [default: 0.15]
    #[arg(long, value_name = "X", help_heading = HEADS)]
    mask_ratio: Option<f64>,
    #[command(flatten)]
    pub reading: ReadArgs,
    #[command(flatten)]
    columns: ColumnArgs,
    #[command(flatten)]
    windows: AnswerArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Task {
    /// Extractive question answering
    Qa,
    /// A label or a score for a text or a pair
    Classify,
    /// How well two texts go together, from labels or from better and worse candidates
    Match,
    /// A tag for each word, as in finding named entities
    Tag,
    /// Predicting masked tokens, to go on pre-training
    Mlm,
}

/// One of the tasks in a job file.
#[derive(Parser)]
#[command(mut_args = aliases::complete)]
pub struct Section {
    #[command(flatten)]
    pub task: TaskArgs,
    #[arg(long)]
    ratio: Option<f64>,
    #[arg(long)]
    pub auxiliary: Option<bool>,
    #[arg(long)]
    reference: Option<bool>,
    #[arg(long)]
    batch_size: Option<usize>,
}

impl Section {
    pub fn mix(&self) -> Mix {
        let mut mix = Mix::new();
        set_each!(mix, self: ratio, auxiliary, reference, batch_size);
        mix
    }
}

impl TaskArgs {
    /// The names of the flags that were given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let windows = &self.windows;
        given!(self: task, train, dev, test)
            .chain(given!(windows: max_seq_length))
            .chain(self.given_for_some())
    }

    /// Those of them that not every task takes.
    fn given_for_some(&self) -> impl Iterator<Item = &'static str> + use<> {
        given!(self: metric, labels, label_map, positive_label, regression, margin, crf, crf_rate_factor, mask_ratio)
            .chain(self.columns.given())
            .chain(self.windows.given_for_questions())
    }

    /// Adds the task to `job`. Its head is called `name`, or else after the task.
    pub fn add_to(self, job: Job, name: Option<String>, mix: Mix) -> Result<Job> {
        let task = self.task.ok_or_else(|| missing("task"))?;
        let task_name = task.to_possible_value().expect("no task is hidden").get_name().to_owned();
        refuse_flags(
            self.given_for_some().filter(|flag| !task.takes(flag)),
            &format!("the task {task_name}"),
        )?;
        let (name, train) =
            (name.unwrap_or(task_name), self.train.ok_or_else(|| missing("train"))?);
        let labels = listed_labels(self.labels, self.label_map.as_deref(), self.reading.encoding)?;
        let (columns, length) =
            (self.columns.columns(), self.windows.max_seq_length.map(usize::from));
        macro_rules! add {
            ($task:ident: $($value:expr => $setter:ident),*) => {{
                let task = set(set($task::new(train).reading(self.reading.options()), self.dev, $task::dev), self.test, $task::test);
                $(let task = set(task, $value, $task::$setter);)*
                job.mixed_task(name, task, mix)
            }};
        }
        Ok(match task {
            Task::Qa => {
                add!(QaTask: Some(&self.windows.options()) => options, self.metric => metric)
            }
            Task::Classify => {
                add!(ClassifyTask: Some(columns) => columns, length => max_seq_length, labels => labels,
                self.positive_label => positive_label, self.regression => regression)
            }
            Task::Match => {
                add!(MatchTask: Some(columns) => columns, length => max_seq_length, labels => labels,
                self.positive_label => positive_label, self.regression => regression, self.margin => margin)
            }
            Task::Tag => {
                add!(TagTask: Some(columns) => columns, length => max_seq_length, labels => labels,
                self.crf => crf, self.crf_rate_factor => crf_rate_factor)
            }
            Task::Mlm => {
                add!(MaskedLmTask: Some(columns) => columns, length => max_seq_length, self.mask_ratio => mask_ratio)
            }
        })
    }
}

impl Task {
    fn takes(self, flag: &str) -> bool {
        use Task::{Classify, Match, Mlm, Qa, Tag};
        match flag {
            "margin" | "negative_column" => matches!(self, Match),
            "positive_label" | "regression" => matches!(self, Classify | Match),
            "labels" | "label_map" | "label_column" => matches!(self, Classify | Match | Tag),
            "crf" | "crf_rate_factor" => matches!(self, Tag),
            "mask_ratio" => matches!(self, Mlm),
            "text_b_column" | "header" => matches!(self, Classify | Match | Mlm),
            "text_column" | "input_format" => !matches!(self, Qa),
            _ => matches!(self, Qa),
        }
    }
}

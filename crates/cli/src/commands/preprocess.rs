use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::hub::Hub;
use diptych::pipeline::{Batch, Feature, Pipeline};
use diptych::preprocessor::Preprocessor;
use diptych::qa::QaOptions;
use diptych_pipeline::InOrder;

use crate::columns::ColumnArgs;
use crate::labels::listed_labels;
use crate::notices::Progress;
use crate::options::{given, refuse_flags, set, set_each};
use crate::output::{Column, Table};
use crate::records::{Source, SourceArgs};
use crate::table_job::TableJob;

/// Rows are padded, and several batches wait between the threads, so a large one costs memory.
const BATCH_ROWS: usize = 128;

const LABELS: &str = "Labels";
const WINDOWS: &str = "Windows, for --task qa (--seq-length is then 384)";

#[derive(Args)]
#[command(mut_arg("negative_column", |arg| arg.hide(true)))]
pub struct Preprocess {
    #[command(flatten)]
    job: TableJob,
    #[command(flatten)]
    source: SourceArgs,
    /// Threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// What the file is for, and so which labels go with each row [default: texts or pairs alone]
    #[arg(long, requires = "input", conflicts_with = "texts", help_heading = LABELS)]
    task: Option<Task>,
    /// Make rows to predict on, with no labels
    #[arg(long, requires = "task", help_heading = LABELS)]
    no_labels: bool,
    /// The classes or tags in order, with commas between them [default: the file gives their numbers]
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true, conflicts_with = "no_labels", help_heading = LABELS)]
    labels: Option<Vec<String>>,
    /// The same, from a JSON object of each label's index
    #[arg(long, value_name = "FILE", conflicts_with_all = ["labels", "no_labels"], help_heading = LABELS)]
    label_map: Option<PathBuf>,

    /// The step from one window to the next, in tokens [default: 128, or less to fit]
    #[arg(long, value_name = "N", conflicts_with = "doc_overlap", help_heading = WINDOWS)]
    doc_stride: Option<NonZeroUsize>,
    /// In place of a step, the tokens that neighbouring windows share
    #[arg(long, value_name = "N", help_heading = WINDOWS)]
    doc_overlap: Option<usize>,
    /// Tokens kept of a question [default: 64]
    #[arg(long, value_name = "N", help_heading = WINDOWS)]
    max_query_length: Option<NonZeroUsize>,
    /// Read a paragraph's `title` before its context
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = WINDOWS)]
    use_title: Option<bool>,

    #[command(flatten)]
    columns: ColumnArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Task {
    /// A text or a pair, with its class in label_ids
    #[value(alias = "match")]
    Classify,
    /// A text or a pair, with its score in label_ids
    Regress,
    /// Words, with each one's tag in label_ids at its first token
    Tag,
    /// Windows over each question's context, with start_positions and end_positions
    Qa,
}

impl Preprocess {
    pub fn run(self, hub: &Hub) -> Result<()> {
        self.check_flags()?;
        let destination = self
            .job
            .destination(3, self.source.input().into_iter().chain(self.label_map.as_deref()))?;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = self.threads.map_or(cores, |threads| threads.get().min(cores));
        let (windows, has_columns) = (self.windows(), self.columns.given().next().is_some());
        let labels =
            listed_labels(self.labels, self.label_map.as_deref(), self.source.reading.encoding)?;
        let source = self.source.open()?;
        let pace = source.pace();

        let preprocessor = self.job.configure(Preprocessor::load_with(&self.job.model, hub)?)?;
        let mut pipeline = Pipeline::new(preprocessor)
            .threads(threads)
            .batch_size(pace.chunk(BATCH_ROWS))
            .eager(true);
        pipeline = set(pipeline, labels, Pipeline::labels);
        if has_columns || self.task.is_some() {
            pipeline = pipeline.columns(self.columns.into_columns());
        }
        let batches = match (source, self.task, self.no_labels) {
            (Source::Arguments(texts), ..) => pipeline.unlabelled(None, texts.into_iter().map(Ok)),
            (Source::File(file), Some(Task::Qa), true) => pipeline.windows(file, &windows),
            (Source::File(file), Some(Task::Qa), false) => {
                pipeline.labelled_windows(file, &windows)
            }
            (Source::File(file), None, _) | (Source::File(file), _, true) => pipeline.texts(file),
            (Source::File(file), Some(Task::Classify), false) => pipeline.classes(file),
            (Source::File(file), Some(Task::Regress), false) => pipeline.scores(file),
            (Source::File(file), Some(Task::Tag), false) => pipeline.tags(file),
        }?;

        let table = destination.create()?;
        let progress = pace.progress("rows", table.is_terminal());
        write(batches.never_empty(), table, threads, progress)
    }

    fn check_flags(&self) -> Result<()> {
        let job = &self.job;
        let flags =
            given!(self: labels, label_map, doc_stride, doc_overlap, max_query_length, use_title)
                .chain(given!(job: truncator))
                .chain(self.no_labels.then_some("no_labels"))
                .chain(self.columns.given());
        let (task, has_file) = (self.task, self.source.input().is_some());
        let applies = |flag: &str| match flag {
            "negative_column" => false,
            "no_labels" => task != Some(Task::Tag),
            "labels" | "label_map" => matches!(task, Some(Task::Classify | Task::Tag)),
            "label_column" => task.is_some_and(|task| task != Task::Qa) && !self.no_labels,
            "truncator" => !matches!(task, Some(Task::Tag | Task::Qa)),
            "text_b_column" | "header" => has_file && !matches!(task, Some(Task::Tag | Task::Qa)),
            "text_column" | "input_format" => has_file && task != Some(Task::Qa),
            _ => task == Some(Task::Qa),
        };
        let what = match task.and_then(|task| task.to_possible_value()) {
            Some(task) => format!("preprocessing for the task {}", task.get_name()),
            None if has_file => "preprocessing with no --task".into(),
            None => "texts that are arguments".into(),
        };
        Ok(refuse_flags(flags.filter(|flag| !applies(flag)), &what)?)
    }

    fn windows(&self) -> QaOptions {
        let mut options = set(QaOptions::new(), self.job.seq_length, QaOptions::max_seq_length);
        set_each!(options, self: doc_stride, doc_overlap, max_query_length, use_title);
        options
    }
}

/// Serializing and compressing cost more than tokenizing, so they too are shared among threads.
fn write(
    batches: impl Iterator<Item = Result<Batch, diptych::pipeline::Error>> + Send + 'static,
    mut table: Table,
    threads: usize,
    mut progress: Progress,
) -> Result<()> {
    let serializer = table.serializer();
    let serialize = move |batch: Result<Batch, _>| -> Result<_> {
        let batch = batch?;
        Ok((
            serializer.pieces(&columns(&batch), batch.first_row())?,
            batch.first_row() + batch.len(),
        ))
    };
    for result in InOrder::map(batches, threads, threads, serialize)? {
        let (pieces, done) = result?;
        table.append(pieces)?;
        progress.set(done);
    }
    table.finish()
}

fn columns(batch: &Batch) -> Vec<Column<'_>> {
    let inputs = batch.inputs();
    let mut columns = vec![
        Column::ints("input_word_ids", inputs.input_word_ids().view()),
        Column::ints("input_mask", inputs.input_mask().view()),
        Column::ints("input_type_ids", inputs.input_type_ids().view()),
    ];
    columns.extend(batch.features().map(|(name, feature)| match feature {
        Feature::Ints(values) => Column::ints(name, values.view()),
        Feature::Floats(values) => Column::floats(name, values.view()),
        Feature::Texts(values) => Column::texts(name, values),
        _ => unreachable!("the binary is built with the pipeline of its own version"),
    }));
    columns
}

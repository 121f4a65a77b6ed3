//! The settings that each task has, and the task that they make.

use std::path::PathBuf;

use diptych_data::{Columns, Encoding, Input, OffsetUnit, ReadOptions, TextFormat, read_label_map};
use diptych_ops::Pooling;
use diptych_qa::metrics::Metric;
use diptych_qa::{QaOptions, QaTask};
use diptych_tasks::{
    ClassWeights, ClassifyTask, EmbedTask, EmbeddingLoss, MaskedLmTask, MatchTask, TagScheme,
    TagTask,
};
use diptych_trainer::setting::Relation::Excludes;
use diptych_trainer::setting::{Field, Key, ValueKind, refusal};
use diptych_trainer::{Error, Job, Mix, Teacher};

use super::settings::{missing, positive, set, settings};

const QA: &[&str] = &["qa"];
const NOT_QA: &[&str] = &["classify", "match", "tag", "mlm", "embed"];
const NOT_MLM: &[&str] = &["qa", "classify", "match", "tag", "embed"];
const WITH_LOGITS: &[&str] = &["qa", "classify", "match", "tag"];
const WITH_LABELS: &[&str] = &["classify", "match", "tag"];
const WITH_PAIRS: &[&str] = &["qa", "classify", "match", "mlm", "embed"];
const TAG: &[&str] = &["tag"];
const SEQUENCE: &[&str] = &["classify", "match"];
const EMBED: &[&str] = &["embed"];

/// The names are those of a model's manifest, and sentence-transformers' `cls`.
const POOLINGS: [(&str, Pooling); 7] = [
    ("mean", Pooling::Mean),
    ("cls", Pooling::First),
    ("first", Pooling::First),
    ("max", Pooling::Max),
    ("last", Pooling::Last),
    ("mean_sqrt_length", Pooling::MeanSqrtLength),
    ("weighted_mean", Pooling::WeightedMean),
];

settings! {
    /// What each task has.
    struct TaskSettings {
        "Data" {
            /// What to train the model for: extractive question answering (qa), a label or a score
            /// for a text or a pair (classify), how well two texts match (match), a tag for each
            /// word (tag), masked language modelling (mlm), or embeddings of texts (embed).
            task: TaskKind => Key::one_of(TaskKind::ALL.map(|task| (task.name(), task))),
            /// The file of training data. `-` is standard input.
            train: PathBuf => Key::path("FILE").aliases(&["train_file"]),
            /// A file to evaluate on. The model that does best on it is the one that is saved.
            dev: PathBuf => Key::path("FILE").aliases(&["predict_file", "validation_file"]),
            /// The share of the training file to evaluate on in place of `dev`, such as 0.1. The seed chooses
            /// it, with each label's share, and with all of a passage's questions on one side.
            dev_share: f64 => Key::text("X").related(Excludes, "dev"),
            /// A file for the saved model to predict, into the folder DIR/test.
            test: PathBuf => Key::path("FILE").aliases(&["test_file"]),
            /// The most tokens in a sequence. The default is what the model was trained with, or
            /// else 384 for question answering, the preprocessor's length for embeddings, and 128 for other tasks.
            max_seq_length: usize => positive(),
            /// The encoding of files that are not UTF-8, such as gb18030 or windows-1252. By
            /// default it is detected.
            encoding: Encoding => Key::text("NAME"),
            /// Skips invalid records, with a warning for each, where otherwise one is an error.
            skip_invalid: bool => Key::switch(),
        }
        "Columns, by name or by number from 1 (PaddlePALM's and GLUE's names are found)" {
            /// The column of the text, of the first text of a pair (the anchor), or of the question.
            text_column: String => Key::text("COLUMN"),
            /// The column of the second text of a pair (the positive), or of a question's context.
            text_b_column: String => Key::text("COLUMN").tasks(WITH_PAIRS),
            /// The column of a negative (a worse second text), for a pairwise or a triplet loss.
            negative_column: String => Key::text("COLUMN").tasks(&["match", "embed"]),
            /// The column of the label, the score, the tags, the spans or the answer.
            label_column: String => Key::text("COLUMN").tasks(NOT_MLM),
            /// Reads only the pairs, and passes over any score, label or negative.
            no_labels: bool => Key::switch().tasks(EMBED)
                .related(Excludes, "label_column").related(Excludes, "negative_column"),
            /// The column of each record's id, which its prediction repeats.
            id_column: String => Key::text("COLUMN"),
            /// In a file with a word on each row, the column that says which sentence the word is in.
            sentence_id_column: String => Key::text("COLUMN").tasks(TAG),
            /// What the offsets of character spans count. The default is code-points.
            offset_unit: OffsetUnit => Key::one_of([
                ("code-points", OffsetUnit::CodePoints),
                ("utf-16", OffsetUnit::Utf16),
                ("bytes", OffsetUnit::Bytes),
            ]).tasks(TAG),
            /// Keeps the longest of character spans that overlap, where otherwise they are an error.
            keep_longest_span: bool => Key::switch().tasks(TAG),
            /// Whether a table's first row names its columns. By default it is detected.
            header: bool => Key::switch().tasks(NOT_QA),
            /// The format of the files. By default it follows from their names or first lines.
            input_format: TextFormat => Key::one_of([
                ("lines", TextFormat::Lines),
                ("json", TextFormat::Json),
                ("table", TextFormat::Table),
                ("conll", TextFormat::Conll),
            ]).tasks(NOT_QA),
        }
        "Labels and head" {
            /// The labels in order, with commas between them. A file may then give their indices.
            /// The default is the labels of the training file, or the names in its Parquet metadata.
            labels: Vec<String> => Key::list("NAMES").tasks(WITH_LABELS),
            /// A JSON object that gives each label's index, in place of `labels`.
            label_map: PathBuf => Key::path("FILE").tasks(WITH_LABELS).related(Excludes, "labels"),
            /// Whether a text may have any number of labels, as a list, in one cell, or in a column each. Each
            /// label's threshold is tuned on the dev data. By default it is as for the teacher or the model's head.
            multi_label: bool => Key::switch().tasks(&["classify"]),
            /// What stands between several labels in a cell. By default a comma, a semicolon and a vertical bar all do.
            label_separator: String => Key::text("TEXT").tasks(&["classify"]),
            /// How much each class counts in the loss: `balanced`, so that a rare class counts as much as a common
            /// one, or a list such as spam=5,ham=1.
            class_weights: ClassWeights => Key::parsed(ValueKind::Text("WEIGHTS"), |text| {
                text.parse().map(Some).map_err(|_| "expected `balanced`, or labels with their weights, as in spam=5,ham=1")
            }).tasks(WITH_LABELS),
            /// The share of each target that is spread evenly over the classes, such as 0.1.
            label_smoothing: f64 => Key::text("X").tasks(WITH_LABELS).aliases(&["label_smoothing_factor"]),
            /// The positive class of two, where their names do not tell.
            positive_label: String => Key::text("NAME").tasks(SEQUENCE),
            /// Regression: takes the labels as scores. By default it is on if any has a fraction.
            regression: bool => Key::switch().tasks(SEQUENCE),
            /// The margin of the pairwise loss: how far the probability of text_b should exceed
            /// that of text_b_neg. The default is 0.5.
            margin: f64 => Key::text("X").tasks(&["match"]),
            /// How tags spell out entities, which the trained model remembers. The six named schemes
            /// are strict, so tags that break their rules make no entity. The default is lenient.
            tag_scheme: TagScheme
                => Key::one_of(TagScheme::ALL.iter().map(|&one| (one.name(), one))).tasks(TAG),
            /// Whether tags are spelled as PER-B, and not as B-PER. By default the tags show it.
            tag_suffix: bool => Key::switch().tasks(TAG),
            /// Scores whole sequences of tags with a conditional random field (CRF).
            crf: bool => Key::switch().tasks(TAG),
            /// Multiplies the learning rate of the CRF's transitions. The default is 1.
            crf_rate_factor: f64 => Key::text("X").tasks(TAG),
            /// The share of tokens to mask and predict. The default is 0.15.
            mask_ratio: f64 => Key::text("X").tasks(&["mlm"]),
        }
        "Embeddings" {
            /// The loss. The default is cosine for scored pairs, and in-batch (negatives) for pairs, triplets and
            /// questions. With a teacher it is mse for one that embeds, and margin-mse for one that reranks.
            loss: EmbeddingLoss => Key::one_of(EmbeddingLoss::ALL.iter().map(|&one| (one.name(), one))).tasks(EMBED),
            /// What cosines are multiplied by in the loss, which is the inverse of a temperature. The default is 20.
            scale: f64 => Key::text("X").tasks(EMBED),
            /// Sums the loss over each embedding's prefixes of these widths, such as 384,128,64, so that a prefix is
            /// a good embedding too.
            matryoshka_dims: Vec<usize> => Key::numbers("WIDTHS").tasks(EMBED),
            /// How tokens become the embedding. The default is the model's own pooling, or mean for a plain encoder.
            pooling: Pooling => Key::one_of(POOLINGS).tasks(EMBED),
            /// What goes before each anchor, and before both texts of a scored pair. The default is the model's own
            /// prompt. The trained model saves it as `query`.
            query_prompt: String => Key::text("TEXT").tasks(EMBED),
            /// What goes before each positive and negative. The default is the model's own prompt. The trained model
            /// saves it as `document`.
            document_prompt: String => Key::text("TEXT").tasks(EMBED),
            /// Adds this many hard negatives to each record: the file's documents that are most like its anchor, but
            /// clearly less so than its positive.
            mine_negatives: usize => positive().tasks(EMBED),
            /// The embedder that mines the negatives. The default is the starting model.
            miner: PathBuf => Key::path("HANDLE").tasks(EMBED),
        }
        "Distillation" {
            /// A trained model whose outputs the model also learns from. Repeat it for an ensemble, whose outputs are
            /// averaged. They are computed once, and cached.
            teacher: Vec<PathBuf> => Key::paths("HANDLE").tasks(NOT_MLM),
            /// The teacher's share of the loss of a labelled example (alpha). The default is 0.5.
            teacher_weight: f64 => Key::text("X").tasks(WITH_LOGITS),
            /// What the teacher's and the student's logits are divided by. The default is 2.
            temperature: f64 => Key::text("X").tasks(WITH_LOGITS),
            /// A file of more texts or questions, which need no labels, and are learnt from the teacher alone.
            unlabelled: PathBuf => Key::path("FILE").tasks(NOT_MLM).aliases(&["unlabeled"]),
        }
        "Windows and answers (the trained model remembers them)" {
            /// The step from one window of the context to the next, in tokens. The default is 128,
            /// or less if that does not fit. It is more for long windows of ModernBERT and the like.
            doc_stride: usize => positive().tasks(QA),
            /// The number of tokens that neighbouring windows share, in place of `doc_stride`.
            doc_overlap: usize => Key::text("N").tasks(QA).related(Excludes, "doc_stride"),
            /// The most tokens that are kept of a question. The default is 64.
            max_query_length: usize => positive().tasks(QA),
            /// The most tokens in an answer. The default covers 99% of the training answers, and is
            /// at least 30.
            max_answer_length: usize => positive().tasks(QA),
            /// The number of candidate answers to list. The default is 20.
            n_best_size: usize => positive().tasks(QA),
            /// Lets the model say that the context holds no answer, as in SQuAD 2.0.
            allow_no_answer: bool => Key::switch().tasks(QA).aliases(&["version_2_with_negative"]),
            /// Gives no answer when the null score beats the best span's by more than this. The
            /// default is 0, or the best threshold on the dev file.
            null_score_diff_threshold: f64 => finite().tasks(QA),
            /// Reads a paragraph's `title` before its context.
            use_title: bool => Key::switch().tasks(QA),
            /// The official metric to score with. The default suits the dev file's layout and language.
            metric: Metric => Key::one_of([
                ("squad", Metric::Squad),
                ("cmrc", Metric::Cmrc),
                ("dureader", Metric::DuReader),
            ]).tasks(QA),
        }
    }
}

fn finite() -> Key<f64> {
    Key::parsed(ValueKind::Text("X"), |text| {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Some).ok_or("expected a number, such as -1.5")
    })
}

#[derive(Clone, Copy)]
pub(super) enum TaskKind {
    Qa,
    Classify,
    Match,
    Tag,
    Mlm,
    Embed,
}

impl TaskKind {
    const ALL: [Self; 6] =
        [Self::Qa, Self::Classify, Self::Match, Self::Tag, Self::Mlm, Self::Embed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Qa => "qa",
            Self::Classify => "classify",
            Self::Match => "match",
            Self::Tag => "tag",
            Self::Mlm => "mlm",
            Self::Embed => "embed",
        }
    }
}

impl TaskSettings {
    pub fn reading(&self) -> ReadOptions {
        set!(ReadOptions::new(), self: encoding, skip_invalid)
    }

    /// The teacher, if one is named.
    fn teacher(&self) -> Result<Option<Teacher>, Error> {
        let Some([first, others @ ..]) = self.teacher.as_deref() else {
            let given = [
                ("teacher-weight", self.teacher_weight.is_some()),
                ("temperature", self.temperature.is_some()),
                ("unlabelled", self.unlabelled.is_some()),
            ];
            let refuse = |(name, _)| {
                refusal(
                    format!("--{name} is set, and there is no teacher"),
                    "name one with --teacher, or leave it out",
                )
            };
            return given
                .into_iter()
                .find(|&(_, is_given)| is_given)
                .map(refuse)
                .map_or(Ok(None), Err);
        };
        let teacher = others.iter().fold(Teacher::new(first), Teacher::averaged_with);
        Ok(Some(set!(teacher, self: teacher_weight => weight, temperature, unlabelled)))
    }

    /// Adds a task of this `kind` to `job`, with a head called `name`.
    pub fn add_to(mut self, job: Job, kind: TaskKind, name: &str, mix: Mix) -> Result<Job, Error> {
        let (train, reading) = (self.train.take().ok_or_else(|| missing("train"))?, self.reading());
        if let Some(file) = &self.label_map {
            let labels = read_label_map(Input::new(file).options(&reading));
            self.labels = Some(labels.map_err(|error| Error::Task(error.into()))?);
        }
        let columns = set!(Columns::new(), self: text_column => text, text_b_column => text_b,
            negative_column => text_b_neg, label_column => label, id_column => id,
            sentence_id_column => sentence_id, offset_unit, keep_longest_span, header,
            input_format => format, label_separator);
        let columns = if self.no_labels == Some(true) { columns.without_labels() } else { columns };
        let teacher = self.teacher()?;
        // Every task takes these, each through setters of its own.
        macro_rules! task {
            ($task:ident) => {
                set!($task::new(train).reading(reading).columns(columns), self: dev, dev_share, test)
            };
            (taught $task:ident) => {
                teacher.into_iter().fold(task!($task), $task::teacher)
            };
        }
        Ok(match kind {
            TaskKind::Qa => {
                let windows = set!(QaOptions::new(), self: max_seq_length, doc_stride, doc_overlap,
                    max_query_length, max_answer_length, n_best_size, allow_no_answer,
                    null_score_diff_threshold, use_title);
                job.mixed_task(
                    name,
                    set!(task!(taught QaTask).options(&windows), self: metric),
                    mix,
                )
            }
            TaskKind::Classify => {
                let task = set!(task!(taught ClassifyTask), self: max_seq_length, labels, positive_label,
                    regression, class_weights, label_smoothing, multi_label);
                job.mixed_task(name, task, mix)
            }
            TaskKind::Match => {
                let task = set!(task!(taught MatchTask), self: max_seq_length, labels, positive_label,
                    regression, class_weights, label_smoothing, margin);
                job.mixed_task(name, task, mix)
            }
            TaskKind::Tag => {
                let task = set!(task!(taught TagTask), self: max_seq_length, labels, tag_scheme, tag_suffix,
                    class_weights, label_smoothing, crf, crf_rate_factor);
                job.mixed_task(name, task, mix)
            }
            TaskKind::Mlm => job.mixed_task(
                name,
                set!(task!(MaskedLmTask), self: max_seq_length, mask_ratio),
                mix,
            ),
            TaskKind::Embed => {
                let task = set!(task!(taught EmbedTask), self: max_seq_length, loss, scale, matryoshka_dims,
                    pooling, query_prompt, document_prompt, mine_negatives, miner);
                job.mixed_task(name, task, mix)
            }
        })
    }
}

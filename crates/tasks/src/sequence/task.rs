//! Training a sequence head.

use diptych_artifact::{SequenceHeadConfig, SequenceOutput};
use diptych_data::DataSource;
use diptych_encoder::HeadedModel;
use diptych_preprocessor::Preprocessor;
use diptych_rows::RowBuilder;
use diptych_trainer::{
    Evaluation, Lesson, OnProgress, Prepared, Task, TaskContext, TaskError, Teacher, Teachers,
};
use serde_json::{Value, json};

use super::classifier::Classifier;
use super::data::{Labelled, identify};
use super::examples::{examples, label_counts};
use super::head::{SequenceHead, is_pairwise};
use super::outputs::Choices;
use super::prediction::Meaning;
use super::targets::Target;
use super::teaching;
use super::training_data::{AS_SPELLED, Data};
use crate::class_loss::{ClassLoss, ClassWeights};
use crate::error::{Error, Result};
use crate::files::{Files, file_setters};
use crate::model::warn;

macro_rules! sequence_task {
    ($(#[$doc:meta])* $task:ident, $name:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $task {
            files: Files,
            choices: Choices,
            teacher: Option<Teacher>,
        }

        impl $task {
            /// Trains on the records in this file, or in memory.
            pub fn new(train: impl Into<DataSource>) -> Self {
                Self { files: Files::new(train.into()), choices: Choices::default(), teacher: None }
            }

            file_setters!();

            /// The labels, in order, in place of those in the training file. A file may give their indices.
            pub fn labels(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
                self.choices.labels = Some(names.into_iter().map(Into::into).collect());
                self
            }

            /// Of two labels, the one that means yes, where their names do not tell.
            pub fn positive_label(mut self, name: impl Into<String>) -> Self {
                self.choices.positive_label = Some(name.into());
                self
            }

            /// Whether labels are scores to predict: yes if all are numbers and any has a fraction.
            pub fn regression(mut self, regression: bool) -> Self {
                self.choices.regression = Some(regression);
                self
            }

            /// How much the examples of each class count in the loss, so that a rare one is not ignored.
            pub fn class_weights(mut self, weights: ClassWeights) -> Self {
                self.choices.loss.class_weights = Some(weights);
                self
            }

            /// Label smoothing: the share of each target that is spread evenly over the classes (usually 0.1).
            pub fn label_smoothing(mut self, share: f64) -> Self {
                self.choices.loss.label_smoothing = Some(share);
                self
            }

            /// Also learns from the logits of a teacher with the same labels. Records then need no labels.
            pub fn teacher(self, teacher: Teacher) -> Self {
                Self { teacher: Some(teacher), ..self }
            }
        }

        impl Task for $task {
            type Head = SequenceHead;

            fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<SequenceHead>, TaskError> {
                diptych_trainer::register_error_kind(Error::kind);
                prepare($name, &self.files, &self.choices, self.teacher.as_ref(), context)
            }

            fn runs_a_model(&self) -> bool {
                self.teacher.is_some()
            }
        }
    };
}

sequence_task! {
    /// A label, several labels or a score for a text or a pair. Its score is the accuracy, the micro F1 or Spearman's
    /// correlation.
    ClassifyTask, "classify"
}

sequence_task! {
    /// How well two texts go together, from labelled pairs, or from a better and a worse second text.
    MatchTask, "match"
}

impl ClassifyTask {
    /// Whether a text may have any number of labels: as for the teacher or the model's own head, or else no. Each
    /// label's threshold is tuned on the dev data.
    pub fn multi_label(mut self, multi_label: bool) -> Self {
        self.choices.multi_label = Some(multi_label);
        self
    }
}

impl MatchTask {
    /// How far the probability of `text_b` should exceed that of `text_b_neg`: 0.5.
    pub fn margin(mut self, margin: f64) -> Self {
        self.choices.margin = Some(margin);
        self
    }
}

fn prepare(
    task: &str,
    files: &Files,
    choices: &Choices,
    teacher: Option<&Teacher>,
    context: &TaskContext<'_>,
) -> Result<Prepared<SequenceHead>, TaskError> {
    let teachers =
        teacher.map(|teacher| Teachers::<SequenceHead>::open(teacher, context)).transpose()?;
    let data =
        Data::read(task == "match", files, choices, teachers.as_ref().zip(teacher), context)?;
    let Data { config, keeps, as_spelled, train, unlabelled, dev, test } = data;
    let length = config.max_seq_length.expect("a trained head has its length");
    let columns = teachers
        .as_ref()
        .map(|it| teaching::columns(it, &config, choices.labels.is_some()))
        .transpose()?;
    let soft_targets = teachers.as_ref().map(Teachers::soft_targets);
    if let Some(teacher) = teacher {
        choices.loss.check_beside(teacher)?;
        let is_unused =
            config.output == SequenceOutput::Score && teacher.has_weight_and_temperature()[1];
        Error::if_set(
            is_unused,
            "temperature",
            "the teacher gives a score, and not probabilities",
        )?;
    }
    let class_loss = class_loss(choices, &config, &train)?.taught(soft_targets);

    let names = Meaning::of(&config.output).labels.names;
    let counts = label_counts(&train, &names);
    let rows_by = |preprocessor: &Preprocessor| -> Result<_> {
        let mut builder = RowBuilder::new(preprocessor, length, Some(&train.texts.name));
        let others =
            unlabelled.iter().flat_map(|file| &file.records).map(|it| (it, &Target::Unlabelled));
        let examples =
            examples(train.examples().chain(others), &config, &mut builder, context.options())?;
        Ok((examples, builder.report))
    };
    let (mut own, report) = rows_by(context.preprocessor())?;
    warn(&report);
    let labelled = train.texts.records.len();
    let mut findings = json!({"records": labelled, "rows_cut": report.rows_cut(), "labels": counts, AS_SPELLED: as_spelled});
    let digest = |file: &Labelled| file.texts.content_digest();
    let mut description =
        files.describe(task, (digest(&train), dev.as_ref().map(digest)), length, &json!(choices));
    if let Some((teachers, columns)) = teachers.as_ref().zip(columns) {
        findings["unlabelled_records"] = (own.len() - labelled).into();

        let retokenized = &|preprocessor: &Preprocessor| Ok(rows_by(preprocessor)?.0);
        let lesson =
            Lesson { examples: own, labelled, retokenized, columns, per_token: [false; 2] };
        own = teachers.teach(lesson, &mut description, context)?;
    }
    let mut dev_examples = None;
    if let Some(dev) = &dev {
        train.texts.note_overlap(&dev.texts, identify, &mut findings);
        // The dev file's faults are told now, and not at each evaluation.
        let mut builder = RowBuilder::new(context.preprocessor(), length, Some(&dev.texts.name));
        let rows = examples(dev.examples(), &config, &mut builder, context.options())?;
        warn(&builder.report);
        // A head that learns an order can be scored on labels, and the reverse, but it has no loss for them.
        let has_loss =
            dev.examples().all(|(_, target)| (*target == Target::Order) == is_pairwise(&config));
        dev_examples = has_loss.then_some(rows);
    }
    let mut prepared = Prepared::new(config, own, length)
        .keep_trained_head(keeps)
        .configured(move |head: &mut SequenceHead| head.class_loss = class_loss)
        .dev_examples(dev_examples)
        .described(description, findings);
    if let Some(dev) = dev {
        prepared = prepared.dev(move |model, on_progress| Ok(evaluate(model, &dev, on_progress)?));
    }
    if let Some(test) = test {
        prepared = prepared.test(move |model, dir, on_progress| {
            Ok(Classifier::new(model, None)?.predict(&test, Some(dir), on_progress).map(drop)?)
        });
    }
    Ok(prepared)
}

fn class_loss(
    choices: &Choices,
    config: &SequenceHeadConfig,
    train: &Labelled,
) -> Result<ClassLoss> {
    let labels = Meaning::of(&config.output).labels;
    let (counts, total) =
        (train.label_counts(labels.names.len()), train.texts.records.len() as f64);
    if total == 0.0 {
        choices.loss.refuse("only the teacher labels the records")?;
    }
    match config.output {
        SequenceOutput::Score | SequenceOutput::Relevance { margin: Some(_), .. } => {
            choices.loss.refuse("the records have no classes").map(|()| ClassLoss::default())
        }
        SequenceOutput::MultiLabel { .. } => {
            choices.loss.loss(&labels, &counts, |count| (total - count).max(1.0) / count)
        }
        _ => choices.loss.loss_of_classes(&labels, &counts),
    }
}

fn evaluate(
    model: HeadedModel<SequenceHead>,
    dev: &Labelled,
    on_progress: OnProgress<'_>,
) -> Result<Evaluation> {
    let deciding = match dev.examples().next() {
        Some((_, Target::Score(_))) => "spearman",
        Some((_, Target::Classes(_))) => "micro_f1",
        // A margin teaches an order, and no threshold.
        Some((_, Target::Class(_))) if is_pairwise(&model.head().config) => "auc",
        _ => "accuracy",
    };
    let classifier = Classifier::new(model, None)?;
    let (assessment, tuned) = match classifier.thresholds() {
        Some(_) => {
            let (assessment, config) = classifier.tune_thresholds(dev, on_progress)?;
            (assessment, diptych_artifact::config_value(&config).expect("a config is plain data"))
        }
        None => (classifier.predict(dev, None, on_progress)?, Value::Null),
    };
    Ok(assessment.expect("a dev file is labelled").evaluation(deciding, tuned))
}

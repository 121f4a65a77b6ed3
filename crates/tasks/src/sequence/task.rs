//! Training a sequence head.

use diptych_artifact::{SequenceHeadConfig, SequenceInput, SequenceOutput};
use diptych_data::{Columns, DataSource};
use diptych_encoder::{Feature, HeadedModel};
use diptych_preprocessor::Preprocessor;
use diptych_rows::RowBuilder;
use diptych_trainer::{
    Evaluation, Lesson, OnProgress, Prepared, Task, TaskContext, TaskError, Teacher, Teachers,
};
use serde_json::{Value, json};

use super::classifier::Classifier;
use super::data::{Labelled, Texts, identify};
use super::examples::{examples, label_counts};
use super::head::{SequenceHead, is_pairwise};
use super::outputs::{Choices, OutputChoice};
use super::prediction::Meaning;
use super::targets::Target;
use super::teaching;
use crate::class_loss::{ClassLoss, ClassWeights};
use crate::error::{Error, Result};
use crate::files::{Files, file_setters};
use crate::labelled::training_data;
use crate::model::warn;

/// The key of `data_report.json` that says whether classes stay as they are spelled.
const AS_SPELLED: &str = "labels_as_spelled";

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

/// A task's files, and the head that they call for.
struct Data {
    config: SequenceHeadConfig,
    /// Whether the starting model's head can go on to that.
    keeps: bool,
    as_spelled: bool,
    train: Labelled,
    /// What only a teacher labels.
    unlabelled: Vec<Texts>,
    dev: Option<Labelled>,
    test: Option<Labelled>,
}

impl Data {
    fn read(
        is_match: bool,
        files: &Files,
        choices: &Choices,
        teachers: Option<(&Teachers<SequenceHead>, &Teacher)>,
        context: &TaskContext<'_>,
    ) -> Result<Self> {
        let trained = context.trained_config::<SequenceHead>()?;
        let length =
            files.length(trained.as_ref().and_then(|config| config.max_seq_length), context)?;
        let trained = trained.filter(|_| !context.wants_new_head());
        let teacher = teachers.map(|(teachers, _)| &teachers.configs[0]);
        let known = teacher.or(trained.as_ref()).map(|config| Meaning::of(&config.output));
        let known = known
            .filter(|meaning| meaning.thresholds.is_some())
            .map(|meaning| meaning.labels.names);
        let is_multi_label = choices.multi_label.unwrap_or(known.is_some() && !is_match);
        let as_spelled =
            context.resumed_findings().is_none_or(|findings| findings[AS_SPELLED] == true);
        let open = |input, columns: Columns, labels: &[String]| -> Result<Texts> {
            let mut texts = Texts::open(
                input,
                &if is_multi_label { columns.multi_label(labels) } else { columns },
            )?;
            texts.own_names.take_if(|_| !as_spelled);
            Ok(texts)
        };
        let names = choices.labels.as_deref();
        let mut train =
            open(files.input(&files.train), files.columns.clone(), names.unwrap_or_default())?;
        train.check_pairs(is_match.then_some(true))?;
        let (pairs, mut unlabelled) = (train.has_pairs(), Vec::new());
        if let Some((_, teacher)) = teachers.filter(|_| !(is_match && train.has_negatives())) {
            let lacks_label =
                Vec::from_iter(train.records.iter().map(|record| record.label.is_none()));
            unlabelled.push(train.split_off(train.name.clone(), &lacks_label));
            if let Some(file) = teacher.unlabelled_data() {
                let texts = open(files.input(file), files.columns.clone().without_labels(), &[])?;
                texts.check_pairs(Some(pairs))?;
                unlabelled.push(texts);
            }
        }

        let trained = trained.filter(|config| config.pairs != Some(!pairs));
        let guide = teacher.or(trained.as_ref()).map(|config| &config.output);
        let (output, mut keeps, activation) = match teacher.filter(|_| train.records.is_empty()) {
            Some(teacher) => {
                let is_chosen = names.is_some()
                    || choices.positive_label.is_some()
                    || choices.regression.is_some();
                Error::if_set(is_chosen, "a label option", "only the teacher labels the records")?;
                (teaching::inherited(&teacher.output), false, teacher.score_activation())
            }
            None => {
                let choice =
                    OutputChoice { choices, is_match, is_multi_label, trained: guide, as_spelled };
                choice.for_file(&mut train).map(|(output, keeps)| (output, keeps, None))?
            }
        };
        if teacher.is_some() {
            keeps =
                trained.as_ref().is_some_and(|config| teaching::are_same(&config.output, &output));
        }
        let backbone = context.backbone();
        let input = match (&trained, backbone.prediction_head) {
            (Some(config), _) if keeps => config.input,
            (_, Some(head)) => SequenceInput::PredictionHead { pooling: head.pooling },
            _ if backbone.features.contains(&Feature::PooledOutput) => SequenceInput::PooledOutput,
            _ => SequenceInput::FirstToken { activation: backbone.classifier_activation },
        };
        let mut config = SequenceHeadConfig {
            activation,
            pairs: Some(pairs),
            max_seq_length: Some(length),
            data: training_data(&train.columns),
            ..SequenceHeadConfig::new(input, output)
        };
        let mut train = Labelled::read(train, &config, names, true)?;
        config.data.label_names = train.texts.names_of_numbers.clone();
        let labels = Meaning::of(&config.output).labels.names;
        let labelled = |input, needs_labels| {
            Labelled::read(
                open(input, files.columns(needs_labels), &labels)?,
                &config,
                names,
                needs_labels,
            )
        };
        let dev = match files.dev_mask(train.strata(labels.len()), context)? {
            Some(chosen) => Some(train.split_off_dev(&chosen)),
            None => files.open(&files.dev, |input| labelled(input, true))?,
        };
        let test = files.open(&files.test, |input| labelled(input, false))?;
        Ok(Self { config, keeps, as_spelled, train, unlabelled, dev, test })
    }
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

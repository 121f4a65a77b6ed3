//! Reads a task's files, and finds the head that they call for.

use diptych_artifact::{SequenceHeadConfig, SequenceInput};
use diptych_data::Columns;
use diptych_encoder::Feature;
use diptych_trainer::{TaskContext, Teacher, Teachers};

use super::data::{Labelled, Texts};
use super::head::SequenceHead;
use super::outputs::{Choices, OutputChoice};
use super::prediction::Meaning;
use super::teaching;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::labelled::training_data;

/// The key of `data_report.json` that says whether classes stay as they are spelled.
pub(super) const AS_SPELLED: &str = "labels_as_spelled";

/// A task's files, and the head that they call for.
pub(super) struct Data {
    pub config: SequenceHeadConfig,
    /// Whether the starting model's head can go on to that.
    pub keeps: bool,
    pub as_spelled: bool,
    pub train: Labelled,
    /// What only a teacher labels.
    pub unlabelled: Vec<Texts>,
    pub dev: Option<Labelled>,
    pub test: Option<Labelled>,
}

impl Data {
    pub fn read(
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

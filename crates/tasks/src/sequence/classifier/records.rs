//! A classifier over a file's records: checking them, predicting them and scoring them.

use std::path::Path;
use std::sync::Arc;

use diptych_artifact::{SequenceHeadConfig, SequenceOutput};
use diptych_data::{Columns, Input, LabelledRecords, LabelledText};
use diptych_encoder::ModelView;
use diptych_report::Mistake;
use diptych_rows::{RowBuilder, Text};
use diptych_stream::{BatchLimits, JobSettings, Sink, TextItem};
use diptych_trainer::OnProgress;

use super::model::Classifier;
use crate::error::Result;
use crate::labelled::remembered_columns;
use crate::metrics::{Assessment, Scores};
use crate::model::CHUNK_RECORDS;
use crate::output::{Checker, FileJob, Opened, Predicted, Predicting, predict_all};
use crate::sequence::data::Labelled;
use crate::sequence::multi_label::tuned_threshold;
use crate::sequence::prediction::{Classification, Meaning};
use crate::sequence::scorer::{ClassScorer, Extra, mistake};
use crate::sequence::targets::{Target, TargetReader};

impl Classifier {
    /// Writes `predictions.jsonl` for a file, and `metrics.json` and `report.html` if it is labelled.
    /// `on_progress` takes the records that are done, and their total.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        columns: &Columns,
        dir: impl AsRef<Path>,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Option<Scores>> {
        let on_progress = &mut |done, total: Option<_>| on_progress(done, total.unwrap_or(done));
        self.predict_file(
            input.into().unhurried(),
            columns,
            FileJob::whole(dir.as_ref(), on_progress),
        )
    }

    pub(crate) fn predict_file(
        &self,
        input: Input,
        columns: &Columns,
        job: FileJob<'_>,
    ) -> Result<Option<Scores>> {
        let config = &self.model.head().config;
        let mut columns = remembered_columns(columns, &config.data);
        if self.thresholds().is_some() {
            columns = columns.multi_label(self.labels());
        }
        let opened = Opened::new(input, |input| LabelledRecords::open(input, &columns))?;
        let file = job.labelled(&opened, opened.records.label_names());
        job.run(opened, TargetReader::new(config, file)?, self.scoring())
    }

    /// Writes a JSON line for each of `texts`.
    pub(crate) fn predict_texts(&self, texts: Vec<TextItem>, sink: Sink<'_>) -> Result<()> {
        texts.iter().try_for_each(|item| self.check_pairs(item.text_b.is_some()))?;
        let items = texts.into_iter().map(|item| item.with((Target::Unlabelled, None)));
        predict_all(self.scoring(), None, items, Some(sink), &mut |_, _| {}).map(drop)
    }

    /// Scores a file that is in memory if it is labelled, and writes the predictions if there is a `dir`.
    pub(in crate::sequence) fn predict(
        &self,
        labelled: &Labelled,
        dir: Option<&Path>,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Assessment>> {
        let items =
            labelled.examples().map(|(record, target)| item(record.clone(), target.clone()));
        let name = Some(labelled.texts.name.as_str());
        predict_all(self.scoring(), name, items, dir.map(Sink::Folder), on_progress)
    }

    /// Tunes each label's threshold on `dev`. It gives the scores under those, and the head's config with them.
    pub(in crate::sequence) fn tune_thresholds(
        &self,
        dev: &Labelled,
        on_progress: OnProgress<'_>,
    ) -> Result<(Option<Assessment>, SequenceHeadConfig)> {
        let items = Vec::from_iter(
            dev.examples().map(|(record, target)| item(record.clone(), target.clone())),
        );
        let (mut builder, mut found) =
            (RowBuilder::new(self.model.preprocessor(), self.length, None), Vec::new());
        for chunk in items.chunks(CHUNK_RECORDS) {
            on_progress(found.len(), items.len());
            found.extend(
                self.run(&Vec::from_iter(chunk.iter().map(TextItem::texts)), &mut builder)?,
            );
        }
        on_progress(items.len(), items.len());
        let threshold = |class: usize| {
            let records = found.iter().zip(&items);
            tuned_threshold(
                records
                    .map(|(it, item)| {
                        (it.probability(class), item.extra.0.classes().contains(&class))
                    })
                    .collect(),
            )
        };
        let (labels, thresholds) =
            (self.labels().to_vec(), (0..self.labels().len()).map(threshold).collect());
        let output = SequenceOutput::MultiLabel { labels, thresholds };
        let config = SequenceHeadConfig { output, ..self.model.head().config.clone() };
        let (meaning, mut scorer) =
            (Arc::new(Meaning::of(&config.output)), ClassScorer::new(&config));
        for (found, item) in found.iter().zip(&items) {
            let found = Classification::new(&meaning, found.logits());
            scorer.push(&item.extra.0, &found, None);
            scorer.mistakes.extend(mistake(item, &found, None));
        }
        Ok((scorer.finish(), config))
    }

    fn scoring(&self) -> Scoring<'_> {
        Scoring { classifier: self }
    }
}

pub(in crate::sequence) fn item(record: LabelledText, target: Target) -> TextItem<Extra> {
    let LabelledText { index, id, line, text, text_b, text_b_neg, .. } = record;
    let worse = text_b_neg.filter(|_| target == Target::Order);
    TextItem { index, id, line, text, text_b, extra: (target, worse) }
}

impl Checker for TargetReader {
    type Record = LabelledText;
    type Extra = Extra;

    fn size(record: &LabelledText) -> usize {
        Text::from(record).size()
    }

    fn check(&mut self, record: LabelledText) -> Result<Option<TextItem<Extra>>> {
        Ok(self.read(&record)?.map(|target| item(record, target)))
    }

    fn finish(&self) -> Result<()> {
        Self::finish(self)
    }
}

struct Scoring<'a> {
    classifier: &'a Classifier,
}

impl Predicting for Scoring<'_> {
    type Extra = Extra;
    /// The target, the logits, those of the worse pair, and what was wrong.
    type Fact = (Target, Vec<f32>, Option<Vec<f32>>, Option<Mistake>);
    type Scorer = ClassScorer;

    fn view(&self) -> ModelView<'_> {
        self.classifier.model.view()
    }

    fn settings(&self) -> JobSettings {
        let Classifier { model, length, .. } = self.classifier;
        JobSettings::new(self.view().settings(model.preprocessor())).with("max_seq_length", length)
    }

    fn limits(&self) -> BatchLimits {
        self.classifier.limits()
    }

    fn predict(
        &self,
        items: &[TextItem<Extra>],
        file: Option<&str>,
    ) -> Result<Predicted<Self::Fact>> {
        let Classifier { model, length, .. } = self.classifier;
        let worse = items.iter().filter_map(|item| {
            Some(Text { text_b: Some(item.extra.1.as_deref()?), ..item.texts() })
        });
        let texts = Vec::from_iter(items.iter().map(TextItem::texts).chain(worse));
        let mut builder = RowBuilder::new(model.preprocessor(), *length, file);
        let mut found = self.classifier.run(&texts, &mut builder)?;
        let mut worse = found.split_off(items.len()).into_iter();
        let results = items.iter().zip(found).map(|(item, found)| {
            let worse = item.extra.1.as_ref().and_then(|_| worse.next());
            let (mistake, logits) =
                (mistake(item, &found, worse.as_ref()), |it: &Classification| it.logits().to_vec());
            (
                found.to_json(),
                (item.extra.0.clone(), logits(&found), worse.as_ref().map(logits), mistake),
            )
        });
        Ok((results.collect(), builder.report))
    }

    fn scorer(&self) -> ClassScorer {
        ClassScorer::new(&self.classifier.model.head().config)
    }

    fn score(&self, scorer: &mut ClassScorer, (target, logits, worse, mistake): Self::Fact) {
        scorer.mistakes.extend(mistake);
        let found = |logits: Vec<f32>| Classification::new(&self.classifier.meaning, &logits);
        scorer.push(&target, &found(logits), worse.map(found).as_ref());
    }

    fn scores(scorer: &ClassScorer) -> Option<Assessment> {
        scorer.finish()
    }
}

//! A tagger over a file's records: checking them, tagging them and scoring them.

use std::ops::Range;
use std::path::Path;

use diptych_data::{Columns, Input, TaggedRecords, TaggedText};
use diptych_encoder::ModelView;
use diptych_report::Mistake;
use diptych_rows::Text;
use diptych_stream::{JobSettings, Sink, TextItem};
use diptych_trainer::OnProgress;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::model::{Entity, TagSet, Tagger, Tagging};
use crate::error::{Error, Result};
use crate::labelled::remembered_columns;
use crate::metrics::{Assessment, Scores};
use crate::output::{Checker, FileJob, Opened, Predicted, Predicting, number, predict_all};
use crate::tagging::data::Tagged;
use crate::tagging::scorer::TagScorer;
use crate::tagging::targets::{TagReader, TagTarget};

/// What a [`TaggedText`] has beside its text.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Words {
    words: Option<Vec<Range<usize>>>,
    original: Option<(String, Vec<Range<usize>>)>,
    gold: TagTarget,
}

impl Tagger {
    /// Writes `predictions.jsonl` for a file, and `metrics.json` and `report.html` if it has tags.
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
        let columns = remembered_columns(columns, &config.data);
        let opened = Opened::new(input, |input| TaggedRecords::open(input, &columns))?;
        let file = job.labelled(&opened, opened.records.label_names());
        let reader = TagReader::new(config, self.format, file)?;
        let (names, format) = reader.tag_set();
        let scoring = Scoring { tagger: self, tag_set: (&names, format), scorer: reader.scorer() };
        job.run(opened, reader, scoring)
    }

    /// Writes a JSON line for each of `texts`.
    pub(crate) fn predict_texts(&self, texts: Vec<TextItem>, sink: Sink<'_>) -> Result<()> {
        let has_pairs = texts.iter().any(|item| item.text_b.is_some());
        Error::if_set(has_pairs, "pairs", "the head tags single texts")?;
        let items = texts.into_iter().map(|item| item.with(Words::default()));
        predict_all(self.scoring(), None, items, Some(sink), &mut |_, _| {}).map(drop)
    }

    /// Scores a file that is in memory if it has tags, and writes the predictions if there is a `dir`.
    pub(in crate::tagging) fn predict(
        &self,
        tagged: &Tagged,
        dir: Option<&Path>,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Assessment>> {
        let items =
            tagged.examples().map(|(record, gold)| item(record.clone(), gold.map(<[_]>::to_vec)));
        let name = Some(tagged.texts.name.as_str());
        predict_all(self.scoring(), name, items, dir.map(Sink::Folder), on_progress)
    }

    fn scoring(&self) -> Scoring<'_> {
        Scoring {
            tagger: self,
            tag_set: self.tag_set(),
            scorer: TagScorer::of(self.format, self.labels()),
        }
    }
}

fn item(record: TaggedText, gold: TagTarget) -> TextItem<Words> {
    let TaggedText { index, id, line, text, words, original, .. } = record;
    TextItem { index, id, line, text, text_b: None, extra: Words { words, original, gold } }
}

impl Checker for TagReader {
    type Record = TaggedText;
    type Extra = Words;

    fn size(record: &TaggedText) -> usize {
        record.text.len()
    }

    fn check(&mut self, record: TaggedText) -> Result<Option<TextItem<Words>>> {
        Ok(self.read(&record)?.map(|gold| item(record, gold)))
    }

    fn finish(&self) -> Result<()> {
        Self::finish(self)
    }
}

struct Scoring<'a> {
    tagger: &'a Tagger,
    tag_set: TagSet<'a>,
    /// It has seen no text.
    scorer: TagScorer,
}

impl Predicting for Scoring<'_> {
    type Extra = Words;
    /// The gold tags, and the predicted ones if there are gold ones, with what was wrong.
    type Fact = (TagTarget, Vec<String>, Option<Mistake>);
    type Scorer = TagScorer;

    fn view(&self) -> ModelView<'_> {
        self.tagger.model.view()
    }

    fn settings(&self) -> JobSettings {
        let Tagger { model, length, format, .. } = self.tagger;
        JobSettings::new(self.view().settings(model.preprocessor()))
            .with("max_seq_length", length)
            .with("tag_scheme", format.scheme.name())
            .with("tag_suffix", format.is_suffix)
    }

    fn predict(
        &self,
        items: &[TextItem<Words>],
        file: Option<&str>,
    ) -> Result<Predicted<Self::Fact>> {
        let texts =
            items.iter().map(|item| Text { words: item.extra.words.as_deref(), ..item.texts() });
        let mut builder = self.tagger.builder(file);
        let found = self.tagger.run(&Vec::from_iter(texts), &mut builder, self.tag_set)?;
        let results = items.iter().zip(found).map(|(item, found)| {
            let (json, gold) = (to_json(&found, item), item.extra.gold.clone());
            let (name, words) =
                (Mistake::name(item.id.as_deref(), item.line), (&*item.text, &*found.words));
            let mistake =
                gold.as_ref().and_then(|gold| self.scorer.mistake(&name, words, gold, &found.tags));
            let tags = if gold.is_some() { found.tags } else { Vec::new() };
            (json, (gold, tags, mistake))
        });
        Ok((results.collect(), builder.report))
    }

    fn scorer(&self) -> TagScorer {
        self.scorer.clone()
    }

    fn score(&self, scorer: &mut TagScorer, (gold, tags, mistake): Self::Fact) {
        scorer.mistakes.extend(mistake);
        scorer.push(gold.as_deref(), &tags);
    }

    fn scores(scorer: &TagScorer) -> Option<Assessment> {
        scorer.assessment()
    }
}

/// Offsets are in code points, as in SQuAD. Words with no text of their own are given one.
fn to_json(found: &Tagging, record: &TextItem<Words>) -> Value {
    let (text, ranges) = match &record.extra.original {
        Some((text, ranges)) => (text, ranges),
        None => (&record.text, &found.words),
    };
    let (mut byte, mut characters) = (0, 0);
    let mut count_to = |end: usize| {
        characters += text[std::mem::replace(&mut byte, end)..end].chars().count();
        characters
    };
    let entities = found.entities.iter().map(|Entity { label, words, probability, .. }| {
        let bytes = ranges[words.start].start..ranges[words.end - 1].end;
        let [start, end] = [bytes.start, bytes.end].map(&mut count_to);
        json!({"label": label, "text": text[bytes], "start": start, "end": end, "probability": number(*probability)})
    });
    let words = Vec::from_iter(found.words.iter().map(|bytes| &record.text[bytes.clone()]));
    let mut json =
        json!({"label": found.tags, "words": words, "entities": Vec::from_iter(entities)});
    if record.extra.words.is_some() && record.extra.original.is_none() {
        json["text"] = text.as_str().into();
    }
    json
}

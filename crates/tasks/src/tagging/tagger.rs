//! Predicting with a token head.

use std::ops::Range;
use std::path::Path;

use diptych_data::{Columns, Input, TaggedText};
use diptych_encoder::HeadedModel;
use diptych_ops::Matrix;
use diptych_rows::{Labels, RowBuilder, Text, Word};
use diptych_trainer::OnProgress;
use serde_json::{Value, json};

use super::crf;
use super::data::{self, Tagged};
use super::entities::{OUTSIDE, Scorer, entities};
use super::head::TokenHead;
use crate::error::Result;
use crate::files::Dataset;
use crate::metrics::Scores;
use crate::model::{CHUNK_RECORDS, argmax, logits, row_length, softmax, warn};
use crate::options::HeadOptions;
use crate::output::{PredictionFile, number};

impl HeadOptions {
    /// Loads a model that tags words, from any handle.
    pub fn load_tagger(&self, handle: impl AsRef<Path>) -> Result<Tagger> {
        Tagger::new(self.load(handle.as_ref())?, self.max_seq_length)
    }
}

/// A model that tags words, in texts of any length.
#[derive(Debug)]
pub struct Tagger {
    model: HeadedModel<TokenHead>,
    labels: Labels,
    transitions: Option<Vec<f32>>,
    length: usize,
}

/// The tags of one text, and the entities that they spell out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tagging {
    /// Each word's bytes in the text.
    pub words: Vec<Range<usize>>,
    /// Each word's tag.
    pub tags: Vec<String>,
    /// The entities, in the order of the text.
    pub entities: Vec<Entity>,
}

/// A run of words with one label.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// Its tags' name, without `B-` or `I-`.
    pub label: String,
    /// Its slice of the text.
    pub text: String,
    /// Its bytes in the text.
    pub byte_range: Range<usize>,
    /// The indices of its words.
    pub words: Range<usize>,
    /// The mean of its tags' probabilities, each taken by itself.
    pub probability: f32,
}

impl Tagger {
    /// Loads a model from any handle. [`HeadOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_tagger(handle)
    }

    pub(crate) fn new(model: HeadedModel<TokenHead>, length: Option<usize>) -> Result<Self> {
        let head = model.head();
        let length =
            row_length(length, head.config.max_seq_length, model.preprocessor(), model.backbone())?;
        let transitions =
            head.transitions.as_ref().map(|table| model.read_table(table)).transpose()?;
        Ok(Self { labels: Labels::new(head.config.labels.clone()), transitions, length, model })
    }

    /// The names of the tags.
    pub fn labels(&self) -> &[String] {
        &self.labels.names
    }

    /// Cuts each text into words, and tags them.
    pub fn tag(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Tagging>> {
        let (mut builder, mut found) = (self.builder(None), Vec::with_capacity(texts.len()));
        for chunk in Text::list(texts).chunks(CHUNK_RECORDS) {
            found.extend(self.run(chunk, &mut builder)?);
        }
        warn(&builder);
        Ok(found)
    }

    /// Tags these words. Ranges are into the words joined by spaces.
    pub fn tag_words(&self, words: &[impl AsRef<str>]) -> Result<Tagging> {
        let record = TaggedText::from_words(words);
        Ok(self.run(&[Text::from(&record)], &mut self.builder(None))?.remove(0))
    }

    /// Writes `predictions.jsonl` for a file, and `metrics.json` if it has tags.
    /// `on_progress` takes the records that are done, and their total.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        columns: &Columns,
        dir: impl AsRef<Path>,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Option<Scores>> {
        let tagged = Tagged::new(data::read(input.into(), columns)?, &self.labels, false)?;
        self.predict(&tagged, Some(dir.as_ref()), &mut on_progress)
    }

    /// Scores the file if it has tags, and writes the predictions if there is a `dir`.
    pub(super) fn predict(
        &self,
        Tagged { texts: Dataset { name, records, .. }, gold }: &Tagged,
        dir: Option<&Path>,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Scores>> {
        let mut file = dir.map(|dir| PredictionFile::create(dir, name)).transpose()?;
        let (mut scorer, mut builder, mut done) = (Scorer::default(), self.builder(Some(name)), 0);
        for chunk in records.chunks(CHUNK_RECORDS) {
            on_progress(done, records.len());
            let texts = Vec::from_iter(chunk.iter().map(Text::from));
            for (record, found) in chunk.iter().zip(self.run(&texts, &mut builder)?) {
                if let Some(gold) = gold {
                    let gold = gold[done].iter().map(|&tag| self.labels.names[tag].as_str());
                    let predicted = found.tags.iter().map(String::as_str);
                    scorer.push(&Vec::from_iter(predicted), &Vec::from_iter(gold));
                }
                if let Some(file) = &mut file {
                    file.push(record.index, record.id.as_deref(), found.to_json(record))?;
                }
                done += 1;
            }
        }
        on_progress(done, done);
        let scores = gold.as_ref().map(|_| scorer.finish());
        if let Some(file) = file {
            warn(&builder);
            file.finish(scores.as_ref())?;
        }
        Ok(scores)
    }

    fn builder<'a>(&'a self, file: Option<&'a str>) -> RowBuilder<'a> {
        RowBuilder::new(self.model.preprocessor(), self.length, file)
    }

    fn run(&self, texts: &[Text<'_>], builder: &mut RowBuilder<'_>) -> Result<Vec<Tagging>> {
        let (rows, words) = builder.word_rows(texts, self.model.head().config.splits_chinese)?;
        let logits = logits(&self.model, &rows)?;
        let texts = texts.iter().zip(&words);
        Ok(texts.map(|(text, words)| self.decode(text.text, words, &logits)).collect())
    }

    /// Tags each word by the logits of its first token. A word that has no token is outside every entity.
    fn decode(&self, text: &str, words: &[Word], Matrix { values, width }: &Matrix) -> Tagging {
        let tokens = words.iter().filter_map(|word| word.first_token);
        let emissions = &Vec::from_iter(tokens.map(|token| &values[token * width..][..*width]));
        let path = match &self.transitions {
            Some(transitions) => crf::best_path(emissions, transitions),
            None => emissions.iter().map(|logits| argmax(logits)).collect(),
        };
        let mut found = path
            .into_iter()
            .zip(emissions)
            .map(|(tag, logits)| (self.labels.names[tag].as_str(), softmax(logits)[tag]));
        let tag_of =
            |word: &Word| word.first_token.and_then(|_| found.next()).unwrap_or((OUTSIDE, 1.0));
        let (tags, probabilities): (Vec<_>, Vec<_>) = words.iter().map(tag_of).unzip();
        let entity = |(label, own): (&str, Range<usize>)| {
            let byte_range = words[own.start].bytes.start..words[own.end - 1].bytes.end;
            let probability = probabilities[own.clone()].iter().sum::<f32>() / own.len() as f32;
            Entity {
                label: label.to_owned(),
                text: text[byte_range.clone()].to_owned(),
                byte_range,
                words: own,
                probability,
            }
        };
        Tagging {
            words: words.iter().map(|word| word.bytes.clone()).collect(),
            entities: entities(&tags).into_iter().map(entity).collect(),
            tags: tags.into_iter().map(str::to_owned).collect(),
        }
    }
}

impl Tagging {
    /// Offsets are in code points, as in SQuAD. Words with no text of their own are given one.
    fn to_json(&self, record: &TaggedText) -> Value {
        let (text, ranges) = match &record.original {
            Some((text, ranges)) => (text, ranges),
            None => (&record.text, &self.words),
        };
        let (mut byte, mut characters) = (0, 0);
        let mut count_to = |end: usize| {
            characters += text[std::mem::replace(&mut byte, end)..end].chars().count();
            characters
        };
        let entities = self.entities.iter().map(|Entity { label, words, probability, .. }| {
            let bytes = ranges[words.start].start..ranges[words.end - 1].end;
            let [start, end] = [bytes.start, bytes.end].map(&mut count_to);
            json!({"label": label, "text": text[bytes], "start": start, "end": end, "probability": number(*probability)})
        });
        let words = Vec::from_iter(self.words.iter().map(|bytes| &record.text[bytes.clone()]));
        let mut json =
            json!({"label": self.tags, "words": words, "entities": Vec::from_iter(entities)});
        if record.words.is_some() && record.original.is_none() {
            json["text"] = text.as_str().into();
        }
        json
    }
}

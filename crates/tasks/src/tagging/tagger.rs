use std::ops::Range;
use std::path::Path;

use diptych_data::{Columns, Input, TaggedText};
use diptych_encoder::HeadedModel;
use diptych_trainer::OnProgress;
use serde_json::{Value, json};

use super::data::Tagged;
use super::entities::{OUTSIDE, Scorer, entities};
use super::spacing::Spaced;
use super::words::{Word, windows, words};
use super::{TokenHead, crf};
use crate::error::Result;
use crate::files::{CHUNK_RECORDS, Tally};
use crate::labels::Labels;
use crate::logits::{argmax, logits, softmax};
use crate::metrics::Scores;
use crate::options::{HeadOptions, row_length};
use crate::output::{PredictionFile, number};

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
    /// In the order of the text.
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
    /// Where that lies, in bytes.
    pub byte_range: Range<usize>,
    /// The indices of its words.
    pub words: Range<usize>,
    /// The mean of its tags' probabilities, each taken by itself.
    pub probability: f32,
}

/// A text, and the bytes of its words if they are given.
type Item<'a> = (&'a str, Option<&'a [Range<usize>]>);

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
        let (items, mut tally) =
            (Vec::from_iter(texts.iter().map(|text| (text.as_ref(), None))), Tally::default());
        let chunks = items
            .chunks(CHUNK_RECORDS)
            .map(|items| self.run(items, &mut tally))
            .collect::<Result<Vec<_>>>()?;
        tally.report("the texts", self.length);
        Ok(chunks.concat())
    }

    /// Tags these words. Ranges are into the words joined by spaces.
    pub fn tag_words(&self, words: &[impl AsRef<str>]) -> Result<Tagging> {
        Ok(self.run(&[item(&TaggedText::from_words(words))], &mut Tally::default())?.remove(0))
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
        let mut data = Tagged::open_tagged(input, columns)?;
        let gold = data.gold_tags_if_any(&self.labels)?;
        self.predict(&data, gold.as_deref(), Some(dir.as_ref()), &mut on_progress)
    }

    /// Scores the file if it has `gold` tags, and writes the predictions if there is a `dir`.
    pub(super) fn predict(
        &self,
        data: &Tagged,
        gold: Option<&[Vec<usize>]>,
        dir: Option<&Path>,
        on_progress: OnProgress<'_>,
    ) -> Result<Option<Scores>> {
        let mut file = dir.map(|dir| PredictionFile::create(dir, &data.name)).transpose()?;
        let (mut scorer, mut tally, mut done) = (Scorer::default(), Tally::default(), 0);
        for records in data.records.chunks(CHUNK_RECORDS) {
            on_progress(done, data.records.len());
            for (record, found) in
                records.iter().zip(self.run(&Vec::from_iter(records.iter().map(item)), &mut tally)?)
            {
                if let Some(gold) = gold {
                    let gold = Vec::from_iter(
                        gold[done].iter().map(|&tag| self.labels.names[tag].as_str()),
                    );
                    scorer.push(&Vec::from_iter(found.tags.iter().map(String::as_str)), &gold);
                }
                file.iter_mut().try_for_each(|file| {
                    file.push(record.index, record.id.as_deref(), found.to_json(record))
                })?;
                done += 1;
            }
        }
        on_progress(done, done);
        let scores = gold.map(|_| scorer.finish());
        if let Some(file) = file {
            tally.report(&data.name, self.length);
            file.finish(scores.as_ref())?;
        }
        Ok(scores)
    }

    fn run(&self, items: &[Item<'_>], tally: &mut Tally) -> Result<Vec<Tagging>> {
        let preprocessor = self.model.preprocessor();
        let splits = self.model.head().config.splits_chinese;
        let spaced = Vec::from_iter(
            items.iter().map(|(text, given)| Spaced::new(text, splits && given.is_none())),
        );
        let (layout, tokenized) = (
            preprocessor.row_layout()?,
            preprocessor.tokenize(&Vec::from_iter(spaced.iter().map(|spaced| &spaced.text)))?,
        );
        let room = self.length - layout.special_token_count(1);
        // For each token of each text, its row of the logits.
        let (mut rows, mut places, mut before) = (Vec::new(), Vec::new(), 0);
        for tokens in &tokenized {
            tally.add(preprocessor, tokens.ids(), false);
            let mut own = Vec::with_capacity(tokens.len());
            for [held, owned] in windows(tokens.len(), room) {
                let row = layout.lay_out(&[&tokens.ids()[held.clone()]]);
                own.extend(owned.map(|token| before + row.segment_starts[0] + token - held.start));
                before += row.word_ids.len();
                rows.push(row);
            }
            places.push(own);
        }
        let logits = logits(&self.model, &rows)?;
        let tagging = |index: usize| {
            let ((text, given), spaced, places) = (items[index], &spaced[index], &places[index]);
            let mut words = words(&spaced.text, &tokenized[index], given);
            words.iter_mut().for_each(|word| word.bytes = spaced.original(&word.bytes));
            words.retain(|word| given.is_some() || !word.bytes.is_empty());
            let emissions = words.iter().filter_map(|word| {
                Some(&logits.values[places[word.first_token?] * logits.width..][..logits.width])
            });
            self.decode(text, &words, &Vec::from_iter(emissions))
        };
        Ok((0..items.len()).map(tagging).collect())
    }

    /// `emissions` are the logits of the words that have a token. The others are outside.
    fn decode(&self, text: &str, words: &[Word], emissions: &[&[f32]]) -> Tagging {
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

fn item(record: &TaggedText) -> Item<'_> {
    (&record.text, record.words.as_deref())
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

//! What becomes of predictions: the three files of BERT's script, and the input of the metrics.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use diptych_artifact::results::{self, ANSWERS, N_BEST, NULL_ODDS, Scored};
use diptych_artifact::{AtomicFile, Error as FileError};
use diptych_data::{NullOdds, PredictedTexts, QaDataset};
use diptych_report::{Page, Review};
use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use crate::error::{Error, Result};
use crate::metrics::{Evaluation, Metric, Report};
use crate::prediction::{Prediction, Span};

/// The file that has the passages that were read for each question, from an index. It is written only on request.
pub const HITS: &str = "hits.json";
/// The indentation of Python's `json.dump(indent=4)`, which BERT's script uses.
const INDENT: &[u8] = b"    ";

/// A prediction as the files take it, whether it is from a context or from an index. Its JSON is its line.
pub trait Predicted: Serialize + Send {
    /// An entry of its n-best list.
    type Span: Serialize;

    /// What the metrics need of it, given the question's `gold` answers.
    fn summary(&self, gold: &[String]) -> Answer;

    /// The n-best spans, and "no answer" if that is allowed.
    fn candidates(&self) -> (&[Self::Span], Option<NoAnswerEntry>);

    /// The passages that were read for it, if they are to be written.
    fn listed_hits(&self) -> Option<impl Serialize> {
        None::<()>
    }
}

/// "No answer" in an n-best list.
#[derive(Clone, Copy, Debug)]
pub struct NoAnswerEntry {
    /// The number of spans that come before it.
    pub rank: usize,
    /// Its probability beside the spans.
    pub probability: f64,
    /// Its start and end logits.
    pub logits: [f32; 2],
}

/// What the files and the metrics need of a prediction, apart from its n-best list.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// The answer, unless there is none.
    pub text: Option<String>,
    /// The best span, also where "no answer" wins.
    pub best_span: Option<String>,
    /// What the no-answer threshold is compared with.
    pub null_odds: f64,
    /// Whether there is such a threshold.
    pub no_answer_is_allowed: bool,
    /// The rank, from 0, of the first retrieved passage that holds a gold answer.
    pub gold_rank: Option<usize>,
}

#[doc(hidden)]
impl Predicted for Prediction {
    type Span = Span;

    fn summary(&self, _: &[String]) -> Answer {
        let text = |span: &Span| span.text().to_owned();
        Answer {
            text: self.answer().map(text),
            best_span: self.n_best().first().map(text),
            null_odds: self.null_odds(),
            no_answer_is_allowed: self.no_answer.is_some(),
            gold_rank: None,
        }
    }

    fn candidates(&self) -> (&[Span], Option<NoAnswerEntry>) {
        let none = self.no_answer.map(|none| NoAnswerEntry {
            rank: self.n_best().partition_point(|span| span.score() >= none.logits.score()),
            probability: none.probability,
            logits: [none.logits.start, none.logits.end],
        });
        (self.n_best(), none)
    }
}

/// What the metrics need of a run's predictions.
#[derive(Clone, Debug, Default)]
pub struct Collected {
    answers: PredictedTexts,
    pub(crate) best_spans: PredictedTexts,
    pub(crate) null_odds: NullOdds,
    no_answer_is_allowed: bool,
}

impl Collected {
    /// Adds the prediction for question `id`.
    pub fn push(&mut self, id: &str, prediction: &Prediction) {
        self.push_answer(id, &prediction.summary(&[]));
    }

    pub(crate) fn push_answer(&mut self, id: &str, answer: &Answer) {
        self.answers.insert(id, answer.text.as_deref());
        self.best_spans.insert(id, answer.best_span.as_deref());
        self.null_odds.insert(id, answer.null_odds);
        self.no_answer_is_allowed |= answer.no_answer_is_allowed;
    }

    /// Their evaluation, which searches all thresholds if "no answer" was allowed.
    pub fn evaluation<'a>(&'a self, dataset: &'a QaDataset) -> Evaluation<'a> {
        let evaluation = Evaluation::new(dataset, &self.answers);
        match self.no_answer_is_allowed {
            true => evaluation.null_odds(&self.null_odds).best_spans(&self.best_spans),
            false => evaluation,
        }
    }
}

/// Streams `predictions.json`, `nbest_predictions.json` and `null_odds.json` into a folder.
/// Nothing there changes until [`finish`](Self::finish).
#[derive(Debug)]
#[must_use = "the files appear only on `finish`"]
pub struct PredictionWriter {
    dir: PathBuf,
    metric: Metric,
    ids: HashSet<String>,
    predictions: ObjectFile,
    n_best: ObjectFile,
    null_odds: ObjectFile,
    hits: Option<ObjectFile>,
}

/// An entry of `nbest_predictions.json`.
#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a, S> {
    Span(&'a S),
    NoAnswer { text: &'a str, probability: f64, start_logit: f32, end_logit: f32 },
}

/// A prediction's value in `nbest_predictions.json`. `metric` decides how "no answer" is spelled.
pub(crate) fn n_best_entries(prediction: &impl Predicted, metric: Metric) -> Vec<u8> {
    let (spans, none) = prediction.candidates();
    let mut entries = Vec::from_iter(spans.iter().map(Entry::Span));
    if let Some(NoAnswerEntry { rank, probability, logits: [start_logit, end_logit] }) = none {
        let text = metric.no_answer_text();
        entries.insert(rank, Entry::NoAnswer { text, probability, start_logit, end_logit });
    }
    member(&entries)
}

impl PredictionWriter {
    /// Starts the files in `dir`, making it if need be. `metric` decides how "no answer" is spelled.
    pub fn create(dir: impl AsRef<Path>, metric: Metric) -> Result<Self> {
        let dir = dir.as_ref();
        Ok(Self {
            dir: dir.to_owned(),
            metric,
            ids: HashSet::new(),
            predictions: ObjectFile::create(dir.join(ANSWERS))?,
            n_best: ObjectFile::create(dir.join(N_BEST))?,
            null_odds: ObjectFile::create(dir.join(NULL_ODDS))?,
            hits: None,
        })
    }

    /// Writes the prediction for question `id`.
    pub fn push(&mut self, id: &str, prediction: &Prediction) -> Result<()> {
        if !self.ids.insert(id.to_owned()) {
            return Err(Error::RepeatedId { id: id.to_owned() });
        }
        self.push_formatted(id, &prediction.summary(&[]), &n_best_entries(prediction, self.metric))
    }

    /// Also writes `hits.json`, if `writes_hits`.
    pub(crate) fn with_hits(self, writes_hits: bool) -> Result<Self> {
        let hits = writes_hits.then(|| ObjectFile::create(self.dir.join(HITS))).transpose()?;
        Ok(Self { hits, ..self })
    }

    /// Writes a question's value in `hits.json`, if there is one.
    pub(crate) fn push_hits(&mut self, id: &str, hits: &[u8]) -> Result<()> {
        self.hits.iter_mut().try_for_each(|file| file.push(id, hits))
    }

    /// Writes an answer with its [`n_best_entries`], for an `id` that is known to be new.
    pub(crate) fn push_formatted(
        &mut self,
        id: &str,
        answer: &Answer,
        n_best: &[u8],
    ) -> Result<()> {
        // With "no answer" off, only a context with no text has no answer, and gets no placeholder.
        let fallback = if answer.no_answer_is_allowed { self.metric.no_answer_text() } else { "" };
        self.predictions.push(id, &member(&answer.text.as_deref().unwrap_or(fallback)))?;
        self.n_best.push(id, n_best)?;
        self.null_odds.push(id, &member(&answer.null_odds))
    }

    /// Publishes the files, with `metrics.json` and `report.html` if the data of this name was `scored`. Otherwise
    /// those of the predictions that these replace are removed.
    pub fn finish(self, scored: Option<(&str, &(Report, Review))>) -> Result<()> {
        let files = self.hits.into_iter().chain([self.n_best, self.null_odds, self.predictions]);
        let mut files = Vec::from_iter(files);
        // Every byte is written before any file takes its name, so a full disk replaces none.
        files.iter_mut().try_for_each(ObjectFile::close)?;
        let scored = scored.map(|(name, (report, review))| Scored {
            metrics: pretty(report),
            report: Page::of_predictions(name, &serde_json::json!(report), review).to_html(),
        });
        results::replace_scores(&self.dir.join(ANSWERS), scored)?;
        for file in files {
            file.file.commit()?;
        }
        Ok(())
    }
}

/// A JSON object that is written an entry at a time.
#[derive(Debug)]
struct ObjectFile {
    file: AtomicFile,
    path: PathBuf,
    formatter: PrettyFormatter<'static>,
    is_empty: bool,
}

impl ObjectFile {
    fn create(path: PathBuf) -> Result<Self> {
        let (mut file, mut formatter) =
            (AtomicFile::create(&path)?, PrettyFormatter::with_indent(INDENT));
        formatter.begin_object(&mut file).map_err(FileError::io("write", &path))?;
        Ok(Self { file, path, formatter, is_empty: true })
    }

    fn push(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let Self { file, path, formatter, is_empty } = self;
        let mut write = || -> io::Result<()> {
            formatter.begin_object_key(file, std::mem::take(is_empty))?;
            serde_json::to_writer(&mut *file, key)?;
            formatter.begin_object_value(file)?;
            file.write_all(value)?;
            formatter.end_object_value(file)
        };
        Ok(write().map_err(FileError::io("write", path))?)
    }

    fn close(&mut self) -> Result<()> {
        let Self { file, path, formatter, .. } = self;
        let ended = formatter.end_object(file).and_then(|()| writeln!(file));
        Ok(ended.and_then(|()| file.flush()).map_err(FileError::io("write", path))?)
    }
}

/// `value`, indented as a member of a file's outermost object.
pub(crate) fn member(value: &impl Serialize) -> Vec<u8> {
    let mut formatter = PrettyFormatter::with_indent(INDENT);
    formatter.begin_object(&mut io::sink()).expect("a sink takes every write");
    formatted(value, formatter)
}

fn pretty(value: &impl Serialize) -> String {
    String::from_utf8(formatted(value, PrettyFormatter::with_indent(INDENT)))
        .expect("JSON is UTF-8")
}

fn formatted(value: &impl Serialize, formatter: PrettyFormatter<'_>) -> Vec<u8> {
    let mut json = Vec::new();
    (value.serialize(&mut Serializer::with_formatter(&mut json, formatter)))
        .expect("these types have string keys, and memory takes every write");
    json
}

//! The way of every answer: text, windows, batch, network, decode.
//!
//! Questions are answered in order. Each batch is filled with the windows of as many questions as it takes, and is
//! one pass of the network.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, PoisonError};

use diptych_data::QaExample;
use diptych_rows::Report;
use diptych_rows::questions::{Passage, Question, Row, Windowing, Windows};

use crate::decoder::{DecoderSettings, RowLogits, SpanDecoder};
use crate::error::{Error, Result};
use crate::parallel;
use crate::prediction::Prediction;

/// About the bytes of text in a token.
const TOKEN_BYTES: usize = 4;

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Questions that are answered.
    pub questions_done: usize,
    /// All questions.
    pub question_count: usize,
    /// Windows that the model has read.
    pub windows_done: usize,
    /// Windows of the questions begun so far. For a single question, that is all of them.
    pub windows_planned: usize,
}

/// The network behind the answers: loaded models, or a test's made-up logits.
pub trait SpanScorer: Sync {
    /// The logits of each row.
    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>>;

    /// A batch ends once it has this many tokens, which also bounds memory.
    fn batch_tokens(&self) -> usize;

    /// Whether the network runs elsewhere than on the host's cores, which can then tokenize and decode.
    fn leaves_cores_free(&self) -> bool {
        false
    }
}

/// A question and its context, with the id that messages give it.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub(crate) id: Option<&'a str>,
    pub(crate) question: &'a str,
    pub(crate) context: &'a str,
    pub(crate) title: Option<&'a str>,
    /// Whether the same question also comes with another context, where its faults are counted.
    pub(crate) is_repeat: bool,
}

impl<'a> Query<'a> {
    pub(crate) fn new(
        id: Option<&'a str>,
        question: &'a str,
        context: &'a str,
        title: Option<&'a str>,
    ) -> Self {
        Self { id, question, context, title, is_repeat: false }
    }

    /// Adds the question's id to an error.
    fn name<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.map_err(|cause| match self.id {
            Some(id) => Error::InQuestion { id: id.to_owned(), cause: Box::new(cause.into()) },
            None => cause.into(),
        })
    }
}

/// Answers `examples` from the logits that `scorer` gives.
pub fn predict_with<'a>(
    windowing: &'a Windowing,
    decoder: DecoderSettings,
    examples: impl IntoIterator<Item = &'a QaExample>,
    scorer: &'a dyn SpanScorer,
) -> Result<Predictions<'a>> {
    let query = |example: &'a QaExample| {
        Query::new(
            Some(example.id()),
            example.question(),
            example.context(),
            windowing.title(example),
        )
    };
    Predictions::new(windowing, decoder, examples.into_iter().map(query), scorer)
}

/// One prediction for each question, in order, computed as they are asked for.
/// The stream ends after its first error.
#[must_use = "nothing is computed until the predictions are iterated"]
pub struct Predictions<'a, P = fn(Progress)> {
    queue: Queue<'a>,
    on_progress: P,
}

impl<'a> Predictions<'a> {
    /// Tokenizes every question now, so that one which the settings cannot fit is refused before any work.
    pub(crate) fn new(
        windowing: &'a Windowing,
        decoder: DecoderSettings,
        queries: impl Iterator<Item = Query<'a>>,
        scorer: &'a dyn SpanScorer,
    ) -> Result<Self> {
        let mut passages: HashMap<_, SharedPassage<'_>> = HashMap::new();
        let tokenize =
            |query: Query<'a>| Ok((query, query.name(windowing.question(query.question))?));
        let waiting = parallel::map(queries.collect(), scorer.leaves_cores_free(), tokenize);
        let waiting = waiting.into_iter().collect::<Result<VecDeque<_>>>()?;
        for (query, _) in &waiting {
            passages.entry((query.title, query.context)).or_default().questions_left += 1;
        }
        let progress = Progress { question_count: waiting.len(), ..Progress::default() };
        let (open, answered, report) = Default::default();
        let queue = Queue {
            windowing,
            decoder,
            scorer,
            waiting,
            passages,
            open,
            answered,
            report,
            run: None,
            progress,
        };
        Ok(Self { queue, on_progress: |_| {} })
    }

    /// Every prediction, and the faults, of questions that are a part of a longer run.
    /// The faults are also added to those of the `run`.
    pub(crate) fn into_part(mut self, run: &'a Mutex<Report>) -> Result<(Vec<Prediction>, Report)> {
        self.queue.run = Some(run);
        let predictions = self.by_ref().collect::<Result<Vec<_>>>()?;
        Ok((predictions, self.queue.report))
    }
}

impl<'a, P> Predictions<'a, P> {
    /// Calls `on_progress` after each batch.
    pub fn on_progress<F: FnMut(Progress)>(self, on_progress: F) -> Predictions<'a, F> {
        Predictions { queue: self.queue, on_progress }
    }
}

impl<P: FnMut(Progress)> Iterator for Predictions<'_, P> {
    type Item = Result<Prediction>;

    fn next(&mut self) -> Option<Self::Item> {
        let queue = &mut self.queue;
        loop {
            if let Some(prediction) = queue.answered.pop_front() {
                return Some(Ok(prediction));
            } else if queue.open.is_empty() && queue.waiting.is_empty() {
                return None;
            } else if let Err(error) = queue.run_batch() {
                queue.answered.clear();
                queue.open.clear();
                queue.waiting.clear();
                return Some(Err(error));
            }
            (self.on_progress)(queue.progress);
        }
    }
}

impl<P> fmt::Debug for Predictions<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let progress = &self.queue.progress;
        f.debug_struct("Predictions").field("progress", progress).finish_non_exhaustive()
    }
}

/// The questions that are not yet handed out.
struct Queue<'a> {
    windowing: &'a Windowing,
    decoder: DecoderSettings,
    scorer: &'a dyn SpanScorer,
    /// Questions whose windows are not yet planned.
    waiting: VecDeque<(Query<'a>, Question)>,
    passages: HashMap<(Option<&'a str>, &'a str), SharedPassage<'a>>,
    /// Questions that have a window in this batch. Between batches, only one that has more to come.
    open: Vec<OpenQuestion<'a>>,
    answered: VecDeque<Prediction>,
    report: Report,
    /// The faults of the longer run that these questions are a part of. That run sums them up.
    run: Option<&'a Mutex<Report>>,
    progress: Progress,
}

/// A context's tokens, held from its first question to its last.
#[derive(Default)]
struct SharedPassage<'a> {
    tokens: Option<Arc<Passage<'a>>>,
    questions_left: usize,
}

struct OpenQuestion<'a> {
    query: Query<'a>,
    windows: Windows<'a>,
    windows_taken: usize,
    /// Its windows among the rows of this batch.
    rows: Range<usize>,
    decoder: SpanDecoder,
}

impl OpenQuestion<'_> {
    /// Decodes its windows among a batch's `rows`. It ends in a prediction unless more are to come.
    fn decode(
        mut self,
        rows: &[Row],
        logits: &[RowLogits],
    ) -> Result<ControlFlow<Prediction, Self>> {
        for (row, logits) in rows.iter().zip(logits).skip(self.rows.start).take(self.rows.len()) {
            let passage = &self.windows.passage;
            self.query.name(self.decoder.push_row(
                passage,
                &row.window,
                row.passage_start,
                logits,
            ))?;
        }
        Ok(match self.windows_taken == self.windows.plan.window_count() {
            true => ControlFlow::Break(self.decoder.conclude(&self.windows)),
            false => ControlFlow::Continue(Self { rows: 0..0, ..self }),
        })
    }
}

impl<'a> Queue<'a> {
    fn run_batch(&mut self) -> Result<()> {
        let rows = self.fill_batch()?;
        let logits = self.scorer.logits(&rows)?;
        let (open, are_free) = (std::mem::take(&mut self.open), self.scorer.leaves_cores_free());
        for decoded in parallel::map(open, are_free, |question| question.decode(&rows, &logits)) {
            match decoded? {
                ControlFlow::Break(prediction) => self.answered.push_back(prediction),
                ControlFlow::Continue(question) => self.open.push(question),
            }
        }
        self.progress.windows_done += rows.len();
        self.progress.questions_done += self.answered.len();
        if self.waiting.is_empty() && self.run.is_none() {
            std::mem::take(&mut self.report).warn_of_repeats();
        }
        Ok(())
    }

    /// The next rows, whose questions are then `open`.
    fn fill_batch(&mut self) -> Result<Vec<Row>> {
        let (mut rows, mut tokens) = (Vec::new(), 0);
        if self.scorer.leaves_cores_free() {
            self.tokenize_ahead();
        }
        while tokens < self.scorer.batch_tokens().max(1) {
            if let Some(open) = self.open.last_mut()
                && let Some(window) = open.windows.plan.window(open.windows_taken)
            {
                let row = self.windowing.row(&open.windows.question, &open.windows.passage, window);
                tokens += row.word_ids.len();
                rows.push(row);
                (open.windows_taken, open.rows.end) = (open.windows_taken + 1, rows.len());
            } else if let Some((query, question)) = self.waiting.pop_front() {
                query.name(self.open_question(query, question, rows.len()))?;
            } else {
                break;
            }
        }
        Ok(rows)
    }

    /// Tokenizes side by side the contexts of about a batch of the waiting questions.
    fn tokenize_ahead(&mut self) {
        let (mut contexts, mut bytes) = (HashSet::new(), 0);
        for (Query { title, context, question, .. }, _) in &self.waiting {
            if bytes / TOKEN_BYTES >= self.scorer.batch_tokens() {
                break;
            }
            bytes += question.len() + context.len() + TOKEN_BYTES;
            contexts.insert((*title, *context));
        }
        let is_new = |key: &_| self.passages[key].tokens.is_none();
        let contexts = contexts.into_iter().filter(is_new).collect();
        // A context that fails here fails again when its question is opened, and then the error can name that.
        let tokenize =
            |key @ (title, context)| (key, self.windowing.titled_passage(title, context));
        for (key, passage) in parallel::map(contexts, true, tokenize) {
            self.passages.entry(key).or_default().tokens = passage.ok().map(Arc::new);
        }
    }

    /// Plans a question's windows, tokenizing its context unless that is done. Its first window will be this `row`.
    fn open_question(&mut self, query: Query<'a>, question: Question, row: usize) -> Result<()> {
        let shared = self.passages.entry((query.title, query.context)).or_default();
        let passage = match shared.tokens.take() {
            Some(passage) => passage,
            None => Arc::new(self.windowing.titled_passage(query.title, query.context)?),
        };
        shared.questions_left -= 1;
        shared.tokens = (shared.questions_left > 0).then(|| Arc::clone(&passage));

        let windows = self.windowing.windows(question, passage)?;
        match self.run {
            _ if query.is_repeat => {}
            Some(run) => {
                let mut run = run.lock().unwrap_or_else(PoisonError::into_inner);
                self.report.extend(run.announce(query.id, &windows));
            }
            None => drop(self.report.announce(query.id, &windows)),
        }
        self.progress.windows_planned += windows.plan.window_count();
        let decoder = SpanDecoder::new(self.decoder);
        self.open.push(OpenQuestion { query, windows, windows_taken: 0, rows: row..row, decoder });
        Ok(())
    }
}

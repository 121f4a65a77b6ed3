//! Answers many questions in order, filling each batch with windows of as many as it takes.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use diptych_data::QaExample;

use crate::decoder::{DecoderSettings, RowLogits, SpanDecoder};
use crate::error::{Error, Result};
use crate::notices::{Notices, Observation};
use crate::passage::Passage;
use crate::prediction::Prediction;
use crate::windowing::{Question, Row, Windowing};
use crate::windows::WindowPlan;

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

/// Anything that gives logits for rows: a loaded model, one in training, or an ensemble.
pub trait SpanScorer: Sync {
    /// The logits of each row.
    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>>;

    /// A batch ends once it has this many tokens, which also bounds memory.
    fn batch_tokens(&self) -> usize;
}

/// A question and its context, with the id that messages give it.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub(crate) id: Option<&'a str>,
    pub(crate) question: &'a str,
    pub(crate) context: &'a str,
    pub(crate) title: Option<&'a str>,
}

impl Query<'_> {
    fn name<T>(&self, result: Result<T>) -> Result<T> {
        match self.id {
            Some(id) => result.map_err(Error::in_question(id)),
            None => result,
        }
    }
}

/// One prediction for each question, in order, computed as they are asked for.
/// The stream ends after its first error.
#[must_use = "nothing is computed until the predictions are iterated"]
pub struct Predictions<'a, P = fn(Progress)> {
    job: Job<'a>,
    on_progress: P,
}

impl<'a> Predictions<'a> {
    /// Decodes the logits that `scorer` gives for each batch of rows.
    #[doc(hidden)]
    pub fn from_scorer(
        windowing: &'a Windowing,
        decoder: DecoderSettings,
        examples: impl IntoIterator<Item = &'a QaExample>,
        scorer: &'a dyn SpanScorer,
    ) -> Result<Self> {
        let query = |e: &'a QaExample| Query {
            id: Some(e.id()),
            question: e.question(),
            context: e.context(),
            title: windowing.title(e),
        };
        Self::new(windowing, decoder, examples.into_iter().map(query), scorer)
    }

    /// Tokenizes every question now, so that one which the settings cannot fit stops the job
    /// before its start and not an hour in.
    pub(crate) fn new(
        windowing: &'a Windowing,
        decoder: DecoderSettings,
        queries: impl Iterator<Item = Query<'a>>,
        scorer: &'a dyn SpanScorer,
    ) -> Result<Self> {
        let mut passages: HashMap<_, SharedPassage<'_>> = HashMap::new();
        let mut waiting = VecDeque::new();
        for query in queries {
            waiting.push_back((query, query.name(windowing.question(query.question))?));
            passages.entry((query.title, query.context)).or_default().questions_left += 1;
        }
        let progress = Progress { question_count: waiting.len(), ..Progress::default() };
        let (open, notices) = Default::default();
        let job = Job { windowing, decoder, scorer, waiting, passages, open, notices, progress };
        Ok(Self { job, on_progress: |_| {} })
    }
}

impl<'a, P> Predictions<'a, P> {
    /// Calls `on_progress` after each batch.
    pub fn on_progress<F: FnMut(Progress)>(self, on_progress: F) -> Predictions<'a, F> {
        Predictions { job: self.job, on_progress }
    }
}

impl<P: FnMut(Progress)> Iterator for Predictions<'_, P> {
    type Item = Result<Prediction>;

    fn next(&mut self) -> Option<Self::Item> {
        let job = &mut self.job;
        loop {
            if let Some(question) = job.open.pop_front_if(|question| question.is_done()) {
                return Some(Ok(question.finish()));
            } else if job.open.is_empty() && job.waiting.is_empty() {
                return None;
            } else if let Err(error) = job.run_batch() {
                job.open.clear();
                job.waiting.clear();
                return Some(Err(error));
            }
            (self.on_progress)(job.progress);
        }
    }
}

impl<P> fmt::Debug for Predictions<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predictions").field("progress", &self.job.progress).finish_non_exhaustive()
    }
}

struct Job<'a> {
    windowing: &'a Windowing,
    decoder: DecoderSettings,
    scorer: &'a dyn SpanScorer,
    waiting: VecDeque<(Query<'a>, Question)>,
    passages: HashMap<(Option<&'a str>, &'a str), SharedPassage<'a>>,
    /// Questions that are begun and not yet handed out.
    open: VecDeque<OpenQuestion<'a>>,
    notices: Notices,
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
    question: Question,
    passage: Arc<Passage<'a>>,
    plan: WindowPlan,
    windows_taken: usize,
    decoder: SpanDecoder,
    unknown_share: f64,
}

impl OpenQuestion<'_> {
    /// Between batches, every window that was taken has been decoded.
    fn is_done(&self) -> bool {
        self.windows_taken == self.plan.window_count()
    }

    fn finish(self) -> Prediction {
        let mut prediction = self.decoder.finish(&self.passage);
        prediction.window_count = self.windows_taken;
        prediction.question_was_cut = self.question.was_cut;
        prediction.unknown_share = self.unknown_share;
        prediction
    }
}

impl<'a> Job<'a> {
    fn run_batch(&mut self) -> Result<()> {
        let (rows, askers) = self.fill_batch()?;
        let logits = self.scorer.logits(&rows)?;
        if logits.len() < rows.len() {
            let needed = rows.iter().map(|row| row.word_ids.len()).sum();
            let found = logits.iter().map(|row| row.start.len()).sum();
            return Err(Error::TooFewLogits { needed, found });
        }
        for ((row, logits), asker) in rows.iter().zip(&logits).zip(askers) {
            let OpenQuestion { query, passage, decoder, .. } = &mut self.open[asker];
            query.name(decoder.push(passage, &row.window, row.passage_start, logits))?;
        }
        self.progress.windows_done += rows.len();
        self.progress.questions_done += self.open.iter().filter(|open| open.is_done()).count();
        if self.waiting.is_empty() {
            self.notices.summarize(self.progress.question_count);
        }
        Ok(())
    }

    /// The next rows, and for each the index of its question in `open`.
    fn fill_batch(&mut self) -> Result<(Vec<Row>, Vec<usize>)> {
        let (mut rows, mut askers, mut tokens) = (Vec::new(), Vec::new(), 0);
        while tokens < self.scorer.batch_tokens().max(1) {
            if let Some(open) = self.open.back_mut()
                && let Some(window) = open.plan.window(open.windows_taken)
            {
                let row = self.windowing.row(&open.question, &open.passage, window);
                open.windows_taken += 1;
                tokens += row.word_ids.len();
                rows.push(row);
                askers.push(self.open.len() - 1);
            } else if let Some((query, question)) = self.waiting.pop_front() {
                let open = query.name(self.begin(query, question))?;
                self.open.push_back(open);
            } else {
                break;
            }
        }
        Ok((rows, askers))
    }

    fn begin(&mut self, query: Query<'a>, question: Question) -> Result<OpenQuestion<'a>> {
        let windowing = self.windowing;
        let shared = self.passages.entry((query.title, query.context)).or_default();
        let passage = match shared.tokens.take() {
            Some(passage) => passage,
            None => Arc::new(windowing.titled_passage(query.title, query.context)?),
        };
        shared.questions_left -= 1;
        shared.tokens = (shared.questions_left > 0).then(|| passage.clone());

        let parts = [("question", &question.ids[..]), ("context", passage.ids())];
        let unknown_share =
            parts.iter().map(|(_, ids)| windowing.unknown_share(ids)).fold(0.0, f64::max);
        self.notices.observe(Observation {
            id: query.id,
            cut_to: question.was_cut.then_some(question.ids.len()),
            empty_part: parts.iter().find(|(_, ids)| ids.is_empty()).map(|&(part, _)| part),
            unknown_share,
        });
        let plan = windowing.plan(&question, &passage)?;
        self.progress.windows_planned += plan.window_count();
        let decoder = SpanDecoder::new(self.decoder);
        Ok(OpenQuestion {
            query,
            question,
            passage,
            plan,
            windows_taken: 0,
            decoder,
            unknown_share,
        })
    }
}

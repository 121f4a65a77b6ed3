//! A searcher and a reader, which together answer questions from an index.

use std::sync::Mutex;

use diptych_qa::{DecoderSettings, QuestionAnswerer, Settings};
use diptych_rows::Report;

use super::prediction::IndexPrediction;
use super::reading::Reading;
use crate::error::Result;
use crate::searcher::Searcher;

/// Answers questions from an index. The reader reads the best passages for each, and their spans are ranked together.
///
/// ```no_run
/// use diptych_qa::QuestionAnswerer;
/// use diptych_search::{DEFAULT_READER, IndexAnswerer, Searcher};
///
/// let answerer = IndexAnswerer::new(Searcher::open("index")?, QuestionAnswerer::load(DEFAULT_READER)?)?;
/// if let Some(span) = answerer.answer("When does the ferry leave?")?.answer() {
///     println!("{} ({}:{})", span.text(), span.source(), span.line());
/// }
/// # Ok::<(), diptych_search::Error>(())
/// ```
#[derive(Debug)]
pub struct IndexAnswerer {
    searcher: Searcher,
    reader: QuestionAnswerer,
    decoder: DecoderSettings,
    pub(super) passages: usize,
    pub(super) shows_hits: bool,
}

impl IndexAnswerer {
    /// The passages that are read for each question, unless [`Self::passages`] says otherwise.
    pub const DEFAULT_PASSAGES: usize = 5;

    /// Joins the two. "No answer" is allowed if the reader [can abstain](QuestionAnswerer::can_abstain), unless it was
    /// loaded with `allow_no_answer(false)`.
    pub fn new(searcher: Searcher, reader: QuestionAnswerer) -> Result<Self> {
        let decoder = reader.decoder_for_retrieval(&Settings::default())?;
        let reader = reader.with_decoder(decoder);
        Ok(Self { searcher, reader, decoder, passages: Self::DEFAULT_PASSAGES, shows_hits: false })
    }

    /// How many passages are read for each question, from 1 to [`MAX_TOP_K`](crate::MAX_TOP_K). Any other number is an
    /// error when a question is asked.
    #[must_use]
    pub fn passages(self, count: usize) -> Self {
        Self { passages: count, ..self }
    }

    /// Whether each prediction's JSON lists the passages that were read, as `hits`: false. In a folder of predictions,
    /// they go to [`HITS_FILE`](crate::HITS_FILE).
    #[must_use]
    pub fn show_hits(self, show: bool) -> Self {
        Self { shows_hits: show, ..self }
    }

    /// The searcher, which can [take in an update](Searcher::refresh) of the index.
    pub fn searcher(&self) -> &Searcher {
        &self.searcher
    }

    /// The reader.
    pub fn reader(&self) -> &QuestionAnswerer {
        &self.reader
    }

    /// Whether [`IndexPrediction::answer`] may be `None` although the search found passages.
    pub fn allows_no_answer(&self) -> bool {
        self.reader.allows_no_answer()
    }

    /// Answers one question.
    pub fn answer(&self, question: &str) -> Result<IndexPrediction> {
        Ok(self.answer_many(&[question])?.remove(0))
    }

    /// Answers each question, in batches that span them.
    pub fn answer_many(&self, questions: &[impl AsRef<str>]) -> Result<Vec<IndexPrediction>> {
        let questions = Vec::from_iter(questions.iter().map(|question| (None, question.as_ref())));
        let (predictions, faults) = self.answer_named(&questions, &Mutex::default())?;
        faults.warn_of_repeats();
        Ok(predictions)
    }

    /// Answers questions that messages may name by an id. Their faults are also added to those of the `run`.
    pub(super) fn answer_named(
        &self,
        questions: &[(Option<&str>, &str)],
        run: &Mutex<Report>,
    ) -> Result<(Vec<IndexPrediction>, Report)> {
        let queries = Vec::from_iter(questions.iter().map(|&(_, question)| question));
        if queries.iter().any(|query| query.trim().is_empty()) {
            return Err(diptych_qa::Error::EmptyQuestion.into());
        }
        let found = self.searcher.search_many(&queries, self.passages)?;
        let readings = Vec::from_iter(found.into_iter().map(Reading::new));
        let inputs = readings.iter().zip(questions).map(|(it, &(id, text))| it.input(id, text));
        let (read, faults) = self.reader.read_retrieved(&Vec::from_iter(inputs), run)?;
        let mut read = read.into_iter();
        let conclude = |reading: &Reading| {
            let own = Vec::from_iter(read.by_ref().take(reading.passage_count()));
            reading.conclude(&own, self.decoder).show_hits(self.shows_hits)
        };
        Ok((readings.iter().map(conclude).collect(), faults))
    }
}

//! Reading in two stages, for a caller that runs the network itself: hits become rows, and their logits a prediction.

use diptych_qa::{DecoderSettings, PlannedQuestion, QuestionAnswerer, Settings};
use diptych_rows::questions::Row;

use super::prediction::IndexPrediction;
use super::reading::Reading;
use crate::error::Result;
use crate::hit::Hit;

/// A question whose hits are tokenized and whose windows are planned, but not yet laid out.
#[derive(Debug)]
pub struct PlannedReading {
    reading: Reading,
    passages: Vec<PlannedQuestion>,
    decoder: DecoderSettings,
}

impl PlannedReading {
    /// Plans the windows of each hit, as a reader would that was loaded with the `chosen` settings.
    pub fn new(
        reader: &QuestionAnswerer,
        question: &str,
        hits: Vec<Hit>,
        chosen: &Settings,
    ) -> Result<Self> {
        let (reading, decoder) = (Reading::new(hits), reader.decoder_for_retrieval(chosen)?);
        let passages = reader.plan_retrieved(&reading.input(None, question), chosen, decoder)?;
        Ok(Self { reading, passages, decoder })
    }

    /// The tokens in all of its rows. Counting them lays out none.
    pub fn token_count(&self) -> usize {
        self.passages.iter().map(PlannedQuestion::token_count).sum()
    }

    /// The number of its rows.
    pub fn window_count(&self) -> usize {
        self.passages.iter().map(PlannedQuestion::window_count).sum()
    }

    /// The tokens that are kept of the question, if it has more and there is a hit.
    pub fn question_cut_to(&self) -> Option<usize> {
        self.passages.first()?.question_cut_to()
    }

    /// The row of each window of each hit, in order.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for passage in &self.passages {
            rows.extend(passage.rows()?);
        }
        Ok(rows)
    }

    /// The prediction, from the head's output for each of the [`rows`](Self::rows): `[tokens, 2]`.
    pub fn decode<'l>(
        &self,
        outputs: impl IntoIterator<Item = &'l [f32]>,
    ) -> Result<IndexPrediction> {
        let mut outputs = outputs.into_iter();
        let decode = |it: &PlannedQuestion| it.decode(outputs.by_ref().take(it.window_count()));
        let read = self.passages.iter().map(decode).collect::<Result<Vec<_>, _>>()?;
        Ok(self.reading.conclude(&read, self.decoder))
    }
}

//! What a file job needs of whatever answers its questions: a reader alone, or a reader behind a retriever.

use std::sync::Mutex;

use diptych_rows::Report;
use diptych_stream::{JobSettings, Record};
use serde::{Deserialize, Serialize};

use crate::answerer::QuestionAnswerer;
use crate::error::{Error, Result};
use crate::output::Predicted;
use crate::prediction::Prediction;
use crate::stream::{Predictions, Query};

/// About the bytes of text in a retrieved passage.
const PASSAGE_BYTES: usize = 800;

/// Answers the questions of a [`FileJob`](crate::FileJob), a batch at a time.
pub trait FileAnswerer: Sync {
    /// What it makes of a question.
    type Prediction: Predicted;
    /// The job's error.
    type Error: From<Error> + From<diptych_stream::Error> + Send;

    /// The model that finds the spans.
    fn reader(&self) -> &QuestionAnswerer;

    /// How it finds each question's contexts, unless the file gives them.
    fn retrieval(&self) -> Option<Retrieval> {
        None
    }

    /// The reader's `settings`, with whatever else decides the results.
    fn settings(&self, settings: JobSettings) -> JobSettings {
        settings
    }

    /// A prediction for each question, and their faults, which are also added to those of the `run`.
    fn answer_batch(
        &self,
        batch: &[FileQuestion],
        run: &Mutex<Report>,
    ) -> Result<(Vec<Self::Prediction>, Report), Self::Error>;
}

/// What a file job must know of a retriever.
#[derive(Clone, Copy, Debug)]
pub struct Retrieval {
    /// The most passages that are read for a question.
    pub passages: usize,
    /// The longest question that it takes.
    pub max_question_bytes: usize,
    /// Whether its predictions give their [hits](Predicted::listed_hits).
    pub writes_hits: bool,
}

impl Retrieval {
    pub(crate) fn usual_bytes(self) -> usize {
        self.passages * PASSAGE_BYTES
    }
}

/// A question on its way through a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileQuestion {
    pub(crate) question: String,
    pub(crate) context: String,
    pub(crate) title: Option<String>,
    pub(crate) has_own_id: bool,
    /// About how much text will be retrieved for it, which batches are sized by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retrieved_bytes: Option<usize>,
    pub(crate) gold: Gold,
}

/// What it takes to name a question and to score its answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gold {
    pub index: usize,
    pub id: String,
    pub answers: Option<Vec<String>>,
    pub tag: Option<String>,
    /// The question once more, for the report, if it is labelled.
    #[serde(default)]
    pub question: String,
}

impl FileQuestion {
    /// The id that messages give it.
    pub fn id(&self) -> &str {
        &self.gold.id
    }

    /// The question.
    pub fn text(&self) -> &str {
        &self.question
    }
}

impl Record for FileQuestion {
    fn size(&self) -> usize {
        self.question.len() + self.retrieved_bytes.unwrap_or(self.context.len())
    }
}

#[doc(hidden)]
impl FileAnswerer for QuestionAnswerer {
    type Prediction = Prediction;
    type Error = Error;

    fn reader(&self) -> &QuestionAnswerer {
        self
    }

    fn answer_batch(
        &self,
        batch: &[FileQuestion],
        run: &Mutex<Report>,
    ) -> Result<(Vec<Prediction>, Report)> {
        let queries =
            batch.iter().map(|FileQuestion { question, context, title, gold, .. }| {
                Query::new(Some(&gold.id), question, context, title.as_deref())
            });
        Predictions::new(&self.windowing, self.decoder, queries, &self.models)?.into_part(run)
    }
}

//! Answering a file of questions from an index, in the job that also answers questions from their own contexts.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use diptych_data::{Input, TextRecords};
use diptych_qa::metrics::Report;
use diptych_qa::{FileAnswerer, FileQuestion, QuestionAnswerer, Retrieval};
use diptych_stream::{JobSettings, Sink, push_json_line, write_lines};
use diptych_tasks::{PredictOptions, question_job, texts_to_predict};

use super::answerer::IndexAnswerer;
use super::prediction::IndexPrediction;
use crate::error::{Error, Result};
use crate::snapshot::{MAX_QUERY_BYTES, check_count};

/// The file in a folder of predictions that has each question's hits, if they are [shown](IndexAnswerer::show_hits).
pub const HITS_FILE: &str = diptych_qa::HITS;

impl IndexAnswerer {
    /// Answers a file of questions into `predictions.json`, `nbest_predictions.json` and `null_odds.json` in `dir`, and
    /// scores it into `metrics.json` if it is labelled. `on_progress` takes the questions that are done, and their total.
    ///
    /// The file may be in any layout of questions, whose contexts are ignored, or have a question on each line.
    /// A job that stops leaves a journal to [resume](PredictOptions::resume) from, as long as the index is not updated.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        dir: impl AsRef<Path>,
        options: &PredictOptions,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<Option<Report>> {
        check_count(self.passages)?;
        let (input, sink) = (input.into().unhurried(), Sink::Folder(dir.as_ref()));
        let on_progress = &mut |done, total: Option<_>| on_progress(done, total.unwrap_or(done));
        question_job(options)?.run(&Retriever(self), input, sink, on_progress)
    }

    /// Writes a JSON line for each question to `writer`, and scores them if the file is labelled. `on_progress` takes
    /// the questions that are done. Each question of a [live input](Input::is_live) is answered as soon as it has come.
    ///
    /// A line has the question's `index` and `id`, and then the fields of an [`IndexPrediction`].
    pub fn predict_to_writer(
        &self,
        input: impl Into<Input>,
        mut writer: impl Write,
        options: &PredictOptions,
        mut on_progress: impl FnMut(usize),
    ) -> Result<Option<Report>> {
        check_count(self.passages)?;
        let (sink, on_progress) = (Sink::Writer(&mut writer), &mut |done, _| on_progress(done));
        question_job(options)?.run(&Retriever(self), input.into(), sink, on_progress)
    }

    /// [`predict_to_writer`](Self::predict_to_writer) for a few questions, such as those of
    /// [`TextRecords::from_texts`].
    pub fn predict_texts(
        &self,
        questions: TextRecords,
        mut writer: impl Write,
        options: &PredictOptions,
    ) -> Result<()> {
        question_job(options)?;
        let items = texts_to_predict(questions, options)?;
        if items.iter().any(|item| item.text_b.is_some()) {
            let problem = "the questions are pairs, and an index gives the contexts";
            return Err(Error::setting(problem, "give each question alone"));
        }
        let predictions = self.answer_many(&Vec::from_iter(items.iter().map(|item| &item.text)))?;
        let mut lines = Vec::new();
        for (item, prediction) in items.iter().zip(predictions) {
            let line = item.name().with(prediction);
            push_json_line(&mut lines, &line).expect("a prediction is an object");
        }
        Ok(write_lines(&mut writer, &lines)?)
    }
}

/// An answerer as a file job sees it.
struct Retriever<'a>(&'a IndexAnswerer);

impl FileAnswerer for Retriever<'_> {
    type Prediction = IndexPrediction;
    type Error = Error;

    fn reader(&self) -> &QuestionAnswerer {
        self.0.reader()
    }

    fn retrieval(&self) -> Option<Retrieval> {
        let (passages, shows_hits) = (self.0.passages, self.0.shows_hits);
        Some(Retrieval { passages, max_question_bytes: MAX_QUERY_BYTES, writes_hits: shows_hits })
    }

    fn settings(&self, settings: JobSettings) -> JobSettings {
        let settings = self.0.searcher().job_settings(settings);
        settings.with("passages", self.0.passages).with("show_hits", self.0.shows_hits)
    }

    fn answer_batch(
        &self,
        batch: &[FileQuestion],
        run: &Mutex<diptych_rows::Report>,
    ) -> Result<(Vec<IndexPrediction>, diptych_rows::Report)> {
        let questions = batch.iter().map(|question| (Some(question.id()), question.text()));
        self.0.answer_named(&Vec::from_iter(questions), run)
    }
}

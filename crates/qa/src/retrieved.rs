//! Reading the passages that a retriever found. The facade hides all of it, so it may change.

use std::sync::Mutex;

use diptych_rows::Report;
use diptych_segmentation::{Kind, is_ideograph, units};

use crate::answerer::QuestionAnswerer;
use crate::decoder::DecoderSettings;
use crate::error::Result;
use crate::prediction::Prediction;
use crate::settings::Settings;
use crate::staged::PlannedQuestion;
use crate::stream::{Predictions, Query};

/// Spans that repeat or lie in a title are dropped later, so each passage gives at least this many.
const LEAST_SPANS: usize = 20;
/// Common characters, which a vocabulary that was made for Chinese has whole.
const CHINESE_SAMPLE: &str = "这座图书馆每天早上开门晚上关门周末也欢迎读者";
/// Above this many tokens for each of them, a tokenizer spells Chinese out in bytes.
const MOST_TOKENS_PER_IDEOGRAPH: f64 = 1.5;

/// A question, and the passages to read for it.
#[derive(Debug)]
pub struct RetrievedFor<'a> {
    /// The id that messages give the question.
    pub id: Option<&'a str>,
    /// The question.
    pub question: &'a str,
    /// Each passage's title, if it has one, and its text.
    pub passages: Vec<(Option<&'a str>, &'a str)>,
}

#[doc(hidden)]
impl QuestionAnswerer {
    /// How to decode retrieved passages under the `chosen` settings. Unless those, or the options that the model was
    /// loaded with, say otherwise, "no answer" is allowed if the model can abstain.
    pub fn decoder_for_retrieval(&self, chosen: &Settings) -> Result<DecoderSettings> {
        let is_allowed = match chosen.allows_no_answer() {
            Some(is_allowed) => is_allowed,
            None if self.allows_no_answer() => true,
            None => !self.abstaining.is_turned_off && self.can_abstain()?,
        };
        let decoder =
            Settings { allow_no_answer: Some(is_allowed), ..*chosen }.decoder(&self.settings())?;
        self.warn_if_cannot_abstain(decoder)?;
        Ok(decoder)
    }

    /// This model with another `decoder`.
    pub fn with_decoder(self, decoder: DecoderSettings) -> Self {
        Self { decoder, ..self }
    }

    /// A prediction for each passage of each question, from batches that span them all. The faults of each question
    /// and its first passage are also added to those of the `run`.
    pub fn read_retrieved(
        &self,
        questions: &[RetrievedFor<'_>],
        run: &Mutex<Report>,
    ) -> Result<(Vec<Prediction>, Report)> {
        let mut queries = Vec::new();
        for RetrievedFor { id, question, passages } in questions {
            self.warn_if_foreign(question)?;
            // A record that has a title alone is an empty passage, which is no fault of the question.
            let first = passages.iter().position(|(_, text)| !text.is_empty());
            queries.extend(passages.iter().enumerate().map(|(rank, &(title, text))| Query {
                is_repeat: Some(rank) != first,
                ..Query::new(*id, question, text, title.filter(|_| self.windowing.uses_title()))
            }));
        }
        let mut decoder = self.decoder;
        decoder.n_best_size = decoder.n_best_size.max(LEAST_SPANS);
        Predictions::new(&self.windowing, decoder, queries.into_iter(), &self.models)?
            .into_part(run)
    }

    /// [`Self::read_retrieved`] in stages, for one question. `decoder` is what `chosen` gives for retrieval.
    pub fn plan_retrieved(
        &self,
        retrieved: &RetrievedFor<'_>,
        chosen: &Settings,
        decoder: DecoderSettings,
    ) -> Result<Vec<PlannedQuestion>> {
        self.warn_if_foreign(retrieved.question)?;
        let chosen = Settings {
            n_best_size: Some(decoder.n_best_size.max(LEAST_SPANS)),
            allow_no_answer: Some(decoder.no_answer_threshold().is_some()),
            ..*chosen
        };
        let contexts = retrieved.passages.iter().map(|&(title, text)| (title, text.to_owned()));
        self.plan_each(retrieved.question, contexts, &chosen)
    }

    /// Warns, once, of a Chinese question for a byte-level tokenizer that was not made for Chinese. Such a tokenizer
    /// has no unknown tokens, so the warning about those never comes.
    fn warn_if_foreign(&self, question: &str) -> Result<()> {
        if self.language_warning.is_completed() || !is_chinese(question) {
            return Ok(());
        }
        let tokens = self.windowing.preprocessor().tokenize(&[CHINESE_SAMPLE])?[0].len();
        let rate = tokens as f64 / CHINESE_SAMPLE.chars().count() as f64;
        self.language_warning.call_once(|| {
            if rate > MOST_TOKENS_PER_IDEOGRAPH {
                log::warn!(
                    "a question is in Chinese, but the reader's tokenizer needs {rate:.1} tokens for a Chinese \
                     character, so the reader was probably not made for Chinese; choose one that was with --model"
                );
            }
        });
        Ok(())
    }
}

/// Whether Chinese characters outnumber the other words of `text`.
fn is_chinese(text: &str) -> bool {
    let words = units(text).filter(|unit| unit.kind == Kind::Word).count();
    text.chars().filter(|&character| is_ideograph(character)).count() > words
}

//! Answering in two stages, for a caller that runs the network itself: a question becomes rows, and their logits a prediction.

use std::ops::Range;

use diptych_preprocessor::TokenizedText;
use diptych_rows::own_words;
use diptych_rows::questions::{Passage, Question, Row, WindowPlan, Windowing};

use crate::answerer::QuestionAnswerer;
use crate::decoder::{DecoderSettings, RowLogits, SpanDecoder};
use crate::error::{Error, Result};
use crate::prediction::Prediction;
use crate::settings::Settings;

/// A question whose context is tokenized and whose windows are planned, but not yet laid out.
#[derive(Debug)]
pub struct PlannedQuestion {
    windowing: Windowing,
    decoder: DecoderSettings,
    question: Question,
    context: String,
    tokens: TokenizedText,
    title: Option<(String, TokenizedText)>,
    plan: WindowPlan,
}

impl QuestionAnswerer {
    /// The window and answer settings in force.
    #[doc(hidden)]
    pub fn settings(&self) -> Settings {
        Settings::in_force(&self.windowing, self.decoder)
    }

    /// Plans the windows for a question, as a model would that was loaded with the `chosen` settings.
    #[doc(hidden)]
    pub fn plan(
        &self,
        question: &str,
        context: String,
        chosen: &Settings,
    ) -> Result<PlannedQuestion> {
        Ok(self.plan_each(question, [(None, context)], chosen)?.remove(0))
    }

    /// [`Self::plan`] for each of several contexts. One may have a title, which is read if the settings say so.
    pub(crate) fn plan_each<'t>(
        &self,
        question: &str,
        contexts: impl IntoIterator<Item = (Option<&'t str>, String)>,
        chosen: &Settings,
    ) -> Result<Vec<PlannedQuestion>> {
        if question.trim().is_empty() {
            return Err(Error::EmptyQuestion);
        }
        let own = self.settings().fitted_to(chosen, self.model().backbone().has_position_table);
        let preprocessor = self.windowing.preprocessor();
        let windowing = chosen.windowing(&own, preprocessor.clone())?;
        let (decoder, question) = (chosen.decoder(&own)?, windowing.question(question)?);
        self.warn_if_cannot_abstain(decoder)?;
        let tokenize =
            |text: &str| preprocessor.tokenize(&[text]).map(|mut all| std::mem::take(&mut all[0]));
        let plan = |(title, context): (Option<&str>, String)| {
            let title = match title.filter(|_| windowing.uses_title()) {
                Some(title) => Some((title.to_owned(), tokenize(title)?)),
                None => None,
            };
            let tokens = tokenize(&context)?;
            let plan = windowing.plan(&question, &passage(&context, &tokens, &title)?)?;
            let (windowing, question) = (windowing.clone(), question.clone());
            Ok(PlannedQuestion { windowing, decoder, question, context, tokens, title, plan })
        };
        contexts.into_iter().map(plan).collect()
    }
}

fn passage<'t>(
    context: &'t str,
    tokens: &TokenizedText,
    title: &'t Option<(String, TokenizedText)>,
) -> Result<Passage<'t>> {
    let passage = Passage::of(context, tokens)?;
    Ok(match title {
        Some((title, tokens)) => passage.titled(Passage::of(title, tokens)?),
        None => passage,
    })
}

impl PlannedQuestion {
    /// The tokens in all of its rows. Counting them lays out none.
    pub fn token_count(&self) -> usize {
        self.windowing.token_count(&self.question, &self.plan)
    }

    /// The number of its rows.
    pub fn window_count(&self) -> usize {
        self.plan.window_count()
    }

    /// The tokens that are kept of the question, if it has more.
    pub fn question_cut_to(&self) -> Option<usize> {
        self.question.was_cut.then_some(self.question.ids.len())
    }

    /// The context.
    pub fn context(&self) -> &str {
        &self.context
    }

    /// The bytes of each word of the context, in order.
    pub fn words(&self) -> Vec<Range<usize>> {
        own_words(&self.context, &self.tokens).into_iter().map(|word| word.bytes).collect()
    }

    /// The row of each window, in order.
    pub fn rows(&self) -> Result<impl Iterator<Item = Row>> {
        let passage = passage(&self.context, &self.tokens, &self.title)?;
        let row = move |window| self.windowing.row(&self.question, &passage, window);
        Ok(self.plan.windows().map(row))
    }

    /// The prediction, from the head's output for each of the [`rows`](Self::rows): `[tokens, 2]`.
    pub fn decode<'l>(&self, outputs: impl IntoIterator<Item = &'l [f32]>) -> Result<Prediction> {
        let passage = passage(&self.context, &self.tokens, &self.title)?;
        let (mut decoder, mut outputs) = (SpanDecoder::new(self.decoder), outputs.into_iter());
        for window in self.plan.windows() {
            let row = self.windowing.row(&self.question, &passage, window);
            let pairs = outputs.next().unwrap_or_default().as_chunks().0;
            let (start, end) = pairs.iter().map(|&[start, end]| (start, end)).unzip();
            decoder.push_row(
                &passage,
                &row.window,
                row.passage_start,
                &RowLogits { start, end },
            )?;
        }
        let windows = self.windowing.windows(self.question.clone(), passage.into())?;
        Ok(decoder.conclude(&windows))
    }
}

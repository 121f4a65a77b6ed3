//! Whether a model can abstain. Checkpoints do not say what they were trained on, so the model is asked.

use std::sync::{Mutex, Once, PoisonError};

use diptych_preprocessor::row_layout;
use diptych_rows::questions::{Stride, Windowing};

use crate::decoder::{DecoderSettings, SpanDecoder};
use crate::error::Result;
use crate::stream::SpanScorer;

/// A context, a question that it answers, and one that it does not.
type Case = (&'static str, [&'static str; 2]);

/// Each context has something of the kind that its unanswerable question asks for. A model that was trained to
/// always answer picks that with confidence, whereas on an unrelated context it is merely unsure.
const ENGLISH: [Case; 4] = [
    (
        "The ferry to the island leaves at seven in the morning.",
        ["When does the ferry leave?", "When does the museum close?"],
    ),
    (
        "The old stone bridge was designed by Maria Keller.",
        ["Who designed the bridge?", "Who wrote the opera?"],
    ),
    (
        "The town library holds about 40,000 books.",
        ["How many books does the library hold?", "How many beds does the hospital have?"],
    ),
    (
        "The swallows spend the winter in southern Africa.",
        ["Where do the swallows spend the winter?", "Where do the salmon lay their eggs?"],
    ),
];
const CHINESE: [Case; 4] = [
    ("开往小岛的渡轮早上七点出发。", ["渡轮几点出发？", "博物馆几点关门？"]),
    ("这座石桥是李明设计的。", ["这座桥是谁设计的？", "这部歌剧是谁写的？"]),
    ("镇上的图书馆有四万本书。", ["图书馆有多少本书？", "医院有多少张床？"]),
    ("燕子在非洲南部过冬。", ["燕子在哪里过冬？", "鲑鱼在哪里产卵？"]),
];
/// In one language, a model must answer this many of the answerable questions, and abstain on this many of the
/// others. A model may abstain on everything in a language that it does not know.
const LEAST_RIGHT: usize = 3;
/// The step and the longest answer in the probe, in tokens.
const STEP: usize = 8;
const MAX_ANSWER_LENGTH: usize = 30;

/// What is known of a loaded model's ability to abstain.
#[derive(Debug)]
pub(crate) struct Abstaining {
    /// Whether the caller turned "no answer" off, so that no default may turn it on.
    pub is_turned_off: bool,
    is_possible: Mutex<Option<bool>>,
    warning: Once,
}

impl Abstaining {
    /// The ability `is_recorded` if every head was trained with "no answer" allowed. The opposite record proves
    /// nothing, since such a head may have started from one that could abstain.
    pub fn new(is_recorded: bool, is_turned_off: bool) -> Self {
        let is_possible = Mutex::new(is_recorded.then_some(true));
        Self { is_turned_off, is_possible, warning: Once::new() }
    }

    /// Probes the model, unless the answer is known.
    pub fn is_possible(&self, windowing: &Windowing, scorer: &dyn SpanScorer) -> Result<bool> {
        // The lock is not held during the probe, whose threads may take up other work that comes here.
        let known = || self.is_possible.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(is_possible) = *known() {
            return Ok(is_possible);
        }
        let is_possible = passes_probe(windowing, scorer)?;
        Ok(*known().insert(is_possible))
    }

    pub fn warn(&self, is_ensemble: bool) {
        let what = if is_ensemble { "ensemble" } else { "model" };
        self.warning.call_once(|| {
            log::warn!(
                "this {what} was probably never trained to abstain: on a few test questions in English and Chinese, \
                 it did not tell those that have no answer from those that have one; for \"no answer\" to mean \
                 something, use a model that was trained on unanswerable questions, such as deepset/roberta-base-squad2"
            );
        });
    }
}

/// Whether the model tells unanswerable questions from answerable ones, in English or else in Chinese.
/// No row is longer than those of `own`, so an engine whose shapes are fixed compiles nothing.
pub fn passes_probe(own: &Windowing, scorer: &dyn SpanScorer) -> Result<bool> {
    let (preprocessor, length) = (own.preprocessor().clone(), own.max_seq_length());
    let half = (length - row_layout(&preprocessor)?.special_token_count(2)) / 2;
    let windowing = Windowing::new(preprocessor, length, half, Stride::StepUpTo(STEP), false)?;
    for cases in [ENGLISH, CHINESE] {
        let odds = null_odds(&cases, &windowing, scorer)?;
        log::debug!("null odds of answerable and unanswerable test questions in turn: {odds:.1?}");
        let answered = odds.iter().step_by(2).filter(|&&odds| odds <= 0.0).count();
        let abstained = odds.iter().skip(1).step_by(2).filter(|&&odds| odds > 0.0).count();
        if answered.min(abstained) >= LEAST_RIGHT {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The null odds of each question of each case, from one pass. Unlike the way of other answers, this warns of nothing.
fn null_odds(cases: &[Case], windowing: &Windowing, scorer: &dyn SpanScorer) -> Result<Vec<f64>> {
    let mut questions = Vec::new();
    for (context, asked) in cases {
        for question in asked {
            let passage = windowing.passage(context)?.into();
            questions.push(windowing.windows(windowing.question(question)?, passage)?);
        }
    }
    let rows = Vec::from_iter(questions.iter().flat_map(|windows| windowing.rows(windows)));
    let mut scored = rows.iter().zip(scorer.logits(&rows)?);
    let settings = DecoderSettings::new(1, MAX_ANSWER_LENGTH, None)?;
    let mut odds = Vec::new();
    for windows in &questions {
        let mut decoder = SpanDecoder::new(settings);
        for (row, logits) in scored.by_ref().take(windows.plan.window_count()) {
            decoder.push_row(&windows.passage, &row.window, row.passage_start, &logits)?;
        }
        odds.push(decoder.conclude(windows).null_odds());
    }
    Ok(odds)
}

//! Places a question's answer in its windows.

use std::ops::Range;

use diptych_data::QaExample;

use super::locate::locate;
use super::windowing::{Row, Windowing, Windows};
use crate::fault::QuestionFault as Fault;

/// The windows of a question that can be trained on.
#[derive(Debug)]
pub struct LabelledWindows<'t> {
    windows: Windows<'t>,
    /// The passage tokens of the answer, unless the question is unanswerable.
    pub answer: Option<Range<usize>>,
    /// What is wrong with the question, though not enough to drop it.
    pub faults: Vec<Fault>,
}

impl<'t> LabelledWindows<'t> {
    /// Finds the answer of `example` in its `windows`, or gives the reason to drop the question.
    pub fn new(example: &QaExample, windows: Windows<'t>) -> Result<Self, Fault> {
        let Windows { question, passage, plan, .. } = &windows;
        if !example.is_labelled() {
            return Err(Fault::Unlabelled);
        } else if question.ids.is_empty() {
            return Err(Fault::EmptyQuestion);
        } else if passage.ids().is_empty() {
            return Err(Fault::EmptyContext);
        }
        let placed = example.answers().iter().map(|answer| {
            let (bytes, fault) = locate(answer, passage)?;
            let tokens = passage.tokens_of(bytes).ok_or(Fault::EmptyAnswer)?;
            if plan.fits(&tokens) { Ok((tokens, fault)) } else { Err(Fault::AnswerFitsNoWindow) }
        });
        // The first answer that can be learned, or else the first one's fault.
        let chosen = placed.clone().find(Result::is_ok).or_else(|| placed.clone().next());
        let (answer, fault) = chosen.transpose()?.unzip();
        let faults = fault.flatten().into_iter().chain(windows.faults()).collect();
        Ok(Self { windows, answer, faults })
    }

    /// The row of each window, with the positions of the answer's first and last token in it.
    pub fn rows(&self, windowing: &Windowing) -> impl Iterator<Item = (Row, [i32; 2])> {
        windowing.rows(&self.windows).map(|row| {
            let (start, end) = row.window.label(self.answer.as_ref(), row.passage_start);
            (row, [start as i32, end as i32])
        })
    }
}

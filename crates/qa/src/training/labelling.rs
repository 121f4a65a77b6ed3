//! Places the answers of a paragraph's questions in their windows.

use std::ops::Range;

use diptych_data::QaExample;

use super::findings::Fault;
use super::locate::locate;
use crate::error::Result;
use crate::notices::UNKNOWN_SHARE_LIMIT;
use crate::passage::Passage;
use crate::windowing::{Question, Row, Windowing};
use crate::windows::WindowPlan;

/// What training makes of a question.
pub struct LabelledQuestion {
    /// Each window, with the positions of the answer's first and last token. A question that is dropped has none.
    pub windows: Vec<(Row, [i32; 2])>,
    /// What was wrong with it.
    pub faults: Vec<&'static str>,
}

/// Labels one or more `examples` that share their context and title.
pub fn label_paragraph(
    windowing: &Windowing,
    examples: &[QaExample],
) -> Result<Vec<LabelledQuestion>> {
    let Paragraph { passage, questions } = Paragraph::label(windowing, examples)?;
    let results = questions.into_iter().map(|(_, labelled)| match labelled {
        Ok(labelled) => LabelledQuestion {
            windows: labelled.windows(windowing, &passage).collect(),
            faults: labelled.faults.iter().map(|fault| fault.description()).collect(),
        },
        Err(fault) => LabelledQuestion { windows: Vec::new(), faults: vec![fault.description()] },
    });
    Ok(results.collect())
}

/// A passage, and its questions: each labelled, or with the reason to drop it.
pub(super) struct Paragraph<'a> {
    pub passage: Passage<'a>,
    pub questions: Vec<(&'a QaExample, Result<Labelled, Fault>)>,
}

pub(super) struct Labelled {
    question: Question,
    plan: WindowPlan,
    /// The passage tokens of the answer, if there is one.
    pub answer: Option<Range<usize>>,
    pub faults: Vec<Fault>,
}

impl<'a> Paragraph<'a> {
    /// `examples` share their context and title.
    pub fn label(windowing: &Windowing, examples: &'a [QaExample]) -> Result<Self> {
        let passage = windowing.passage_of(&examples[0])?;
        let label = |example: &'a QaExample| {
            let question = windowing.question_of(example)?;
            let plan = windowing.plan(&question, &passage)?;
            Ok((example, Labelled::new(windowing, example, question, plan, &passage)))
        };
        Ok(Self { questions: examples.iter().map(label).collect::<Result<_>>()?, passage })
    }
}

impl Labelled {
    fn new(
        windowing: &Windowing,
        example: &QaExample,
        question: Question,
        plan: WindowPlan,
        passage: &Passage<'_>,
    ) -> Result<Self, Fault> {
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
        let (answer, fault) = placed
            .clone()
            .find(Result::is_ok)
            .or_else(|| placed.clone().next())
            .transpose()?
            .unzip();

        let is_foreign = [&question.ids, passage.ids()]
            .iter()
            .any(|ids| windowing.unknown_share(ids) > UNKNOWN_SHARE_LIMIT);
        let faults = [
            fault.flatten(),
            question.was_cut.then_some(Fault::QuestionCut),
            is_foreign.then_some(Fault::ManyUnknownTokens),
        ];
        Ok(Self { question, plan, answer, faults: faults.into_iter().flatten().collect() })
    }

    /// Each window, with the positions of the answer's first and last token in it.
    pub fn windows(
        &self,
        windowing: &Windowing,
        passage: &Passage<'_>,
    ) -> impl Iterator<Item = (Row, [i32; 2])> {
        self.plan.windows().map(move |window| {
            let row = windowing.row(&self.question, passage, window);
            let (start, end) = row.window.label(self.answer.as_ref(), row.passage_start);
            (row, [start as i32, end as i32])
        })
    }
}

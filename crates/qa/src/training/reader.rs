//! From questions to labelled windows.

use std::ops::Range;

use diptych_data::{QaDataset, QaExample};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{ContentDigest, Reader};
use rayon::prelude::*;
use serde_json::json;

use super::findings::{Fault, Findings};
use super::locate::locate;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::notices::UNKNOWN_SHARE_LIMIT;
use crate::passage::Passage;
use crate::settings::Settings;
use crate::windowing::{Question, Windowing};
use crate::windows::WindowPlan;

/// Changes whenever the same inputs would give other windows, labels or findings.
const VERSION: &str = "qa windows 1";
/// So many questions are tokenized at a time, on every core.
const CHUNK_QUESTIONS: usize = 512;

pub(super) struct WindowReader<'a> {
    pub setup: &'a Setup,
    pub dataset: &'a QaDataset,
}

/// Stands for all that a data set says, however its file is laid out or encoded.
pub(super) fn content_digest(dataset: &QaDataset) -> String {
    let mut digest = ContentDigest::default();
    for example in dataset.examples() {
        let answers =
            Vec::from_iter(example.answers().iter().map(|answer| (answer.text(), answer.start())));
        let label = json!(example.is_labelled().then_some(answers)).to_string();
        for field in [
            example.id(),
            example.question(),
            example.title().unwrap_or_default(),
            example.context(),
            &label,
        ] {
            digest.add(field);
        }
    }
    digest.finish()
}

impl Reader for WindowReader<'_> {
    type Error = Error;
    type Findings = Findings;

    fn identify(&self, digest: &mut ContentDigest) {
        let Setup { windowing, chosen, settings, .. } = self.setup;
        let Settings {
            max_seq_length, doc_stride, doc_overlap, max_query_length, use_title, ..
        } = settings;
        // A step that the caller chose is refused where the same default would shrink.
        let windows = json!([
            max_seq_length,
            doc_stride,
            chosen.doc_stride,
            doc_overlap,
            max_query_length,
            use_title
        ]);
        for field in [
            VERSION,
            windowing.preprocessor().fingerprint(),
            &windows.to_string(),
            &content_digest(self.dataset),
        ] {
            digest.add(field);
        }
    }

    fn read(
        &self,
        emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<Findings> {
        let windowing = &self.setup.windowing;
        let mut findings = Findings::default();
        for chunk in self.dataset.examples().chunks(CHUNK_QUESTIONS) {
            let paragraphs =
                chunk.par_chunk_by(|a, b| (a.context(), a.title()) == (b.context(), b.title()));
            let paragraphs: Vec<_> =
                paragraphs.map(|examples| Paragraph::label(windowing, examples)).collect();
            for paragraph in paragraphs {
                paragraph?.emit(windowing, &mut findings, emit)?;
            }
        }
        Ok(findings)
    }
}

/// A passage, and its questions: each labelled, or with the reason to drop it.
struct Paragraph<'a> {
    passage: Passage<'a>,
    questions: Vec<(&'a QaExample, Result<Labelled, Fault>)>,
}

struct Labelled {
    question: Question,
    plan: WindowPlan,
    /// The passage tokens of the answer, if there is one.
    answer: Option<Range<usize>>,
    faults: Vec<Fault>,
}

impl<'a> Paragraph<'a> {
    fn label(windowing: &Windowing, examples: &'a [QaExample]) -> Result<Self> {
        let first = &examples[0];
        let passage = windowing
            .titled_passage(windowing.title(first), first.context())
            .map_err(Error::in_question(first.id()))?;
        let label = |example: &'a QaExample| {
            let question =
                windowing.question(example.question()).map_err(Error::in_question(example.id()))?;
            let plan = windowing.plan(&question, &passage)?;
            Ok((example, Labelled::new(windowing, example, question, plan, &passage)))
        };
        Ok(Self { questions: examples.iter().map(label).collect::<Result<_>>()?, passage })
    }

    fn emit(
        self,
        windowing: &Windowing,
        findings: &mut Findings,
        emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<()> {
        for (example, labelled) in self.questions {
            findings.questions += 1;
            let Ok(Labelled { question, plan, answer, faults }) =
                labelled.map_err(|fault| findings.drop_question(example.id(), fault))
            else {
                continue;
            };
            faults.into_iter().for_each(|fault| findings.note(example.id(), fault));
            findings.questions_used += 1;
            findings.unanswerable += usize::from(answer.is_none());
            findings.windows += plan.window_count();
            for window in plan.windows() {
                let row = windowing.row(&question, &self.passage, window);
                let (start, end) = row.window.label(answer.as_ref(), row.passage_start);
                let labels = [start, end].map(|position| Label::Index(position as i32));
                emit(Example::new(row.word_ids, row.type_ids, labels.into()))?;
            }
        }
        Ok(())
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
}

//! What was wrong with the training questions, by reason and id.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A message names this many of a fault's questions. The report has them all.
const NAMED_IDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fault {
    AnswerMoved,
    AnswerAmbiguous,
    QuestionCut,
    ManyUnknownTokens,
    Unlabelled,
    EmptyQuestion,
    EmptyContext,
    EmptyAnswer,
    AnswerNotInContext,
    AnswerFitsNoWindow,
}

impl Fault {
    pub fn description(self) -> &'static str {
        match self {
            Self::AnswerMoved => {
                "the answer is not at its answer_start, and was moved to where its text is"
            }
            Self::AnswerAmbiguous => {
                "the answer has no answer_start and occurs more than once; the first was taken"
            }
            Self::QuestionCut => "the question was cut to max_query_length",
            Self::ManyUnknownTokens => {
                "many tokens are unknown, so the model may not know the language"
            }
            Self::Unlabelled => "there is no answer, nor `is_impossible`",
            Self::EmptyQuestion => "the question is empty",
            Self::EmptyContext => "the context is empty",
            Self::EmptyAnswer => "the answer is empty",
            Self::AnswerNotInContext => "the answer's text is not in the context",
            Self::AnswerFitsNoWindow => {
                "no window holds the whole answer (raise max_seq_length, or lower doc_stride)"
            }
        }
    }
}

/// The content of `data_report.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub questions: usize,
    pub questions_used: usize,
    pub unanswerable: usize,
    pub windows: usize,
    /// Questions that were left out.
    dropped: BTreeMap<Fault, Group>,
    /// Questions that were trained on all the same.
    kept: BTreeMap<Fault, Group>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    count: usize,
    ids: Vec<String>,
}

impl Group {
    fn push(&mut self, id: &str) {
        self.count += 1;
        self.ids.push(id.to_owned());
    }

    fn describe(&self, fault: Fault) -> String {
        let ids = Vec::from_iter(self.ids.iter().take(NAMED_IDS).map(|id| format!("{id:?}")));
        let more = if self.count > NAMED_IDS { ", ..." } else { "" };
        format!("{}: {}{more}", fault.description(), ids.join(", "))
    }
}

impl Findings {
    pub fn drop_question(&mut self, id: &str, fault: Fault) {
        self.dropped.entry(fault).or_default().push(id);
    }

    pub fn note(&mut self, id: &str, fault: Fault) {
        self.kept.entry(fault).or_default().push(id);
    }

    /// Warns of each fault, or refuses a file of which nothing is left.
    pub fn report(&self, file: &str) -> Result<()> {
        let Self { questions, questions_used, windows, dropped, kept, .. } = self;
        if *questions_used == 0 {
            let reasons = dropped
                .iter()
                .map(|(&fault, group)| format!("in {}, {}", group.count, group.describe(fault)));
            return Err(Error::NothingToTrainOn {
                file: file.to_owned(),
                reasons: Vec::from_iter(reasons).join("; "),
            });
        }
        for (verb, groups) in [("dropped", dropped), ("kept", kept)] {
            for (&fault, group) in groups {
                log::warn!(
                    "{file}: {verb} {} of {questions} questions where {}",
                    group.count,
                    group.describe(fault)
                );
            }
        }
        log::info!(
            "{file}: training on {questions_used} of {questions} questions, in {windows} windows"
        );
        Ok(())
    }
}

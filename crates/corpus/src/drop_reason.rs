//! Why records are left out of a corpus.

use std::fmt;

use serde::Serialize;

/// Why a record was left out. In JSON it is the name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it, and so does `Display`")]
pub enum DropReason {
    EmptyQuestion,
    EmptyContext,
    Unlabelled,
    Unanswerable,
    ContextTooLong,
    QuestionTooLong,
    Markup,
    QuestionInDev,
    ContextInDev,
    EmptyAnswer,
    AnswerNotInContext,
    AnswerInsideWord,
    Duplicate,
}

impl DropReason {
    pub(crate) fn description_and_remedy(self) -> (&'static str, &'static str) {
        let fields = "check the file's fields";
        let dev = "check that the dev file is not one of the inputs";
        match self {
            Self::EmptyQuestion => ("the question is empty", fields),
            Self::EmptyContext => ("the context is empty", fields),
            Self::Unlabelled => ("there is no answer, nor `is_impossible`", fields),
            Self::ContextTooLong => (
                "the context is too long",
                "for English use --preset english, or raise --max-context-length (`english` or `max_context_length` in Rust)",
            ),
            Self::QuestionTooLong => (
                "the question is too long",
                "for English use --preset english, or raise --max-question-length (`english` or `max_question_length` in Rust)",
            ),
            Self::Markup => (
                "too much of it is markup",
                "strip the tags, or raise --max-markup-share (`max_markup_share` in Rust)",
            ),
            Self::QuestionInDev => ("the question is in a dev file", dev),
            Self::ContextInDev => ("the context is in a dev file", dev),
            Self::Unanswerable => (
                "it has no answer",
                "leave out --drop-unanswerable (`drop_unanswerable` in Rust) to keep them",
            ),
            Self::AnswerInsideWord => {
                ("the answer occurs only inside other words", "give such answers their offsets")
            }
            Self::EmptyAnswer => ("the answer is empty", fields),
            Self::AnswerNotInContext => (
                "the answer is not in the context",
                "lower --repair-min-length or --repair-min-f1 (`repair_min_length` or `repair_min_f1` in Rust)",
            ),
            Self::Duplicate => {
                ("it repeats an earlier record", "check that no input is given twice")
            }
        }
    }
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.description_and_remedy().0)
    }
}

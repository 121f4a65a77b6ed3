//! Warnings about the input. Each is given at its first case, and counted at the end.

use diptych_preprocessor::Preprocessor;

pub(crate) const UNKNOWN_SHARE_LIMIT: f64 = Preprocessor::UNKNOWN_SHARE_LIMIT;

#[derive(Default)]
pub(crate) struct Notices {
    cut_questions: Notice,
    empty_texts: Notice,
    unknown_texts: Notice,
}

/// What the notices need to know of a question.
pub(crate) struct Observation<'a> {
    /// Absent for a question that was asked alone.
    pub(crate) id: Option<&'a str>,
    pub(crate) cut_to: Option<usize>,
    pub(crate) empty_part: Option<&'static str>,
    pub(crate) unknown_share: f64,
}

impl Notices {
    pub(crate) fn observe(&mut self, seen: Observation<'_>) {
        if let Some(length) = seen.cut_to {
            let advice = "raise max_query_length to keep more";
            let message =
                format_args!("the question was cut to its first {length} tokens; {advice}");
            self.cut_questions.raise(seen.id, message);
        }
        if let Some(part) = seen.empty_part {
            self.empty_texts.raise(seen.id, format_args!("the {part} is empty"));
        }
        if seen.unknown_share > UNKNOWN_SHARE_LIMIT {
            let percent = 100.0 * seen.unknown_share;
            let message = format_args!(
                "{percent:.0}% of the tokens in the question or its context are unknown; \
                 the model may not know this language"
            );
            self.unknown_texts.raise(seen.id, message);
        }
    }

    /// Reports the totals, and starts again.
    pub(crate) fn summarize(&mut self, question_count: usize) {
        let Self { cut_questions, empty_texts, unknown_texts } = std::mem::take(self);
        for (Notice { count }, what) in [
            (cut_questions, "were cut"),
            (empty_texts, "are empty or have an empty context"),
            (unknown_texts, "have many unknown tokens"),
        ] {
            if count > 1 {
                log::warn!("{count} of {question_count} questions {what}");
            }
        }
    }
}

#[derive(Default)]
struct Notice {
    count: usize,
}

impl Notice {
    fn raise(&mut self, id: Option<&str>, message: std::fmt::Arguments<'_>) {
        self.count += 1;
        match id {
            _ if self.count > 1 => {}
            Some(id) => log::warn!("question {id:?}: {message}"),
            None => log::warn!("{message}"),
        }
    }
}

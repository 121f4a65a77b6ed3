//! The checks on a single record.

use std::collections::HashSet;
use std::sync::LazyLock;

use diptych_data::{QaExample, QaRecords};
use diptych_segmentation::fold;
use regex::Regex;

use crate::drop_reason::DropReason;
use crate::options::CorpusOptions;

/// A tag starts with a name, so that "a < b and c > d" is none.
static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<[A-Za-z/!?][^<>]*>").expect("the pattern is valid"));

pub(crate) struct Filter<'a> {
    options: &'a CorpusOptions,
    held_out_questions: HashSet<String>,
    held_out_contexts: HashSet<String>,
}

impl<'a> Filter<'a> {
    pub fn new(options: &'a CorpusOptions, held_out: &[QaRecords]) -> Self {
        let all = |part: fn(&QaExample) -> &str| {
            let texts: HashSet<&str> =
                held_out.iter().flat_map(QaRecords::examples).map(part).collect();
            texts.into_iter().map(fold).collect()
        };
        Self {
            options,
            held_out_questions: all(QaExample::question),
            held_out_contexts: all(QaExample::context),
        }
    }

    /// What is wrong with a context, whatever is asked about it.
    pub fn check_context(&self, context: &str) -> Result<(), DropReason> {
        let reasons =
            [DropReason::EmptyContext, DropReason::ContextTooLong, DropReason::ContextInDev];
        self.check_text(context, self.options.max_context_length, &self.held_out_contexts, reasons)
    }

    /// What is wrong with the rest of a record.
    pub fn check_question(&self, example: &QaExample) -> Result<(), DropReason> {
        let reasons =
            [DropReason::EmptyQuestion, DropReason::QuestionTooLong, DropReason::QuestionInDev];
        self.check_text(
            example.question(),
            self.options.max_question_length,
            &self.held_out_questions,
            reasons,
        )?;
        if !example.is_labelled() {
            Err(DropReason::Unlabelled)
        } else if example.is_unanswerable() && self.options.drop_unanswerable {
            Err(DropReason::Unanswerable)
        } else {
            Ok(())
        }
    }

    fn check_text(
        &self,
        text: &str,
        limit: usize,
        held_out: &HashSet<String>,
        [empty, too_long, in_dev]: [DropReason; 3],
    ) -> Result<(), DropReason> {
        if text.trim().is_empty() {
            Err(empty)
        } else if self.options.filter && text.chars().nth(limit).is_some() {
            Err(too_long)
        } else if self.options.filter && markup_share(text) > self.options.max_markup_share {
            Err(DropReason::Markup)
        } else if !held_out.is_empty() && held_out.contains(&fold(text)) {
            Err(in_dev)
        } else {
            Ok(())
        }
    }
}

fn markup_share(text: &str) -> f64 {
    let in_tags: usize = TAG.find_iter(text).map(|tag| tag.as_str().chars().count()).sum();
    in_tags as f64 / text.chars().count() as f64
}

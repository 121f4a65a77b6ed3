//! The checks on a single record.

use std::collections::HashSet;
use std::sync::LazyLock;

use diptych_data::{QaExample, QaRecords};
use regex::Regex;

use super::units::content_keys;
use super::{CorpusOptions, DropReason};

/// A tag starts with a name, so that "a < b and c > d" is none.
static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<[A-Za-z/!?][^<>]*>").expect("the pattern is valid"));

pub(super) struct Filter<'a> {
    options: &'a CorpusOptions,
    held_out_questions: HashSet<Vec<u64>>,
    held_out_contexts: HashSet<Vec<u64>>,
}

impl<'a> Filter<'a> {
    pub fn new(options: &'a CorpusOptions, held_out: &[QaRecords]) -> Self {
        let all = |part: fn(&QaExample) -> &str| {
            let texts: HashSet<&str> =
                held_out.iter().flat_map(QaRecords::examples).map(part).collect();
            texts.into_iter().map(|text| content_keys(text).collect()).collect()
        };
        Self {
            options,
            held_out_questions: all(QaExample::question),
            held_out_contexts: all(QaExample::context),
        }
    }

    pub fn check(&self, example: &QaExample) -> Result<(), DropReason> {
        let (options, question, context) = (self.options, example.question(), example.context());
        let is_longer = |text: &str, limit| options.filter && text.chars().nth(limit).is_some();
        let is_markup = |text| options.filter && markup_share(text) > options.max_markup_share;
        let is_in = |held_out: &HashSet<Vec<u64>>, text| {
            !held_out.is_empty() && held_out.contains(&Vec::from_iter(content_keys(text)))
        };
        Err(match () {
            () if question.trim().is_empty() => DropReason::EmptyQuestion,
            () if context.trim().is_empty() => DropReason::EmptyContext,
            () if !example.is_labelled() => DropReason::Unlabelled,
            () if is_longer(context, options.max_context_length) => DropReason::ContextTooLong,
            () if is_longer(question, options.max_question_length) => DropReason::QuestionTooLong,
            () if is_markup(context) || is_markup(question) => DropReason::Markup,
            () if is_in(&self.held_out_questions, question) => DropReason::QuestionInDev,
            () if is_in(&self.held_out_contexts, context) => DropReason::ContextInDev,
            () => return Ok(()),
        })
    }
}

fn markup_share(text: &str) -> f64 {
    let in_tags: usize = TAG.find_iter(text).map(|tag| tag.as_str().chars().count()).sum();
    in_tags as f64 / text.chars().count() as f64
}

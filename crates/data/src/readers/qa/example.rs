//! A question with its context and answers.

use std::ops::Range;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

/// An answer that a data set holds to be right.
#[derive(Clone, Debug, Eq)]
pub struct GoldAnswer {
    text: String,
    start: Option<i64>,
    written_start: Option<i64>,
}

impl PartialEq for GoldAnswer {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.start) == (&other.text, other.start)
    }
}

impl GoldAnswer {
    /// An answer that starts at code point `start` of its context, if that is known.
    pub fn new(text: impl Into<String>, start: Option<i64>) -> Self {
        Self { text: text.into(), start, written_start: start }
    }

    /// The answer's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file's `answer_start`, in code points of the context as it was read, however the file counts
    /// CRLF. It may be wrong, or negative.
    pub fn start(&self) -> Option<i64> {
        self.start
    }

    /// The `answer_start` as the file has it, before any correction for CRLF.
    #[doc(hidden)]
    pub fn written_start(&self) -> Option<i64> {
        self.written_start
    }

    /// The answer's bytes in `context`, if its text is where [`Self::start`] says.
    pub fn byte_range(&self, context: &str) -> Option<Range<usize>> {
        let (start, _) = context.char_indices().nth(usize::try_from(self.start?).ok()?)?;
        let found = !self.text.is_empty() && context[start..].starts_with(&self.text);
        found.then(|| start..start + self.text.len())
    }
}

/// Where in a file an example was. Examples are equal whatever their sources.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub(super) struct Source {
    pub(super) index: Option<usize>,
    pub(super) is_id_made_up: bool,
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A question about a context, with or without its right answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaExample {
    id: String,
    question: String,
    context: Arc<str>,
    pub(super) title: Option<Arc<str>>,
    pub(super) article: Option<Arc<str>>,
    pub(super) tag: Option<String>,
    pub(super) is_entity: bool,
    pub(super) answers: Option<Vec<GoldAnswer>>,
    pub(super) source: Source,
}

impl QaExample {
    /// An unlabelled example. Pass clones of one `Arc<str>` to share a context.
    pub fn new(
        id: impl Into<String>,
        question: impl Into<String>,
        context: impl Into<Arc<str>>,
    ) -> Self {
        let (id, question, context) = (id.into(), question.into(), context.into());
        Self {
            id,
            question,
            context,
            title: None,
            article: None,
            tag: None,
            is_entity: false,
            answers: None,
            source: Source::default(),
        }
    }

    /// Labels the example. With no answers, it is unanswerable.
    pub fn with_answers(self, answers: impl IntoIterator<Item = GoldAnswer>) -> Self {
        Self { answers: Some(answers.into_iter().collect()), ..self }
    }

    /// Sets the title of the context.
    pub fn with_title(self, title: impl Into<Arc<str>>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Sets the title of the article that the context is from.
    pub fn with_article(self, article: impl Into<Arc<str>>) -> Self {
        Self { article: Some(article.into()), ..self }
    }

    /// Says whether the answer is a named entity.
    pub fn with_entity(self, is_entity: bool) -> Self {
        Self { is_entity, ..self }
    }

    /// Sets the question's tag.
    pub fn with_tag(self, tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    pub(super) fn set_answer_start(&mut self, answer: usize, start: i64) {
        if let Some(answer) = self.answers.iter_mut().flatten().nth(answer) {
            answer.start = Some(start);
        }
    }

    /// The id that predictions are stored under.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the id is the record's own, and not its number in a file that gives it none.
    pub fn has_own_id(&self) -> bool {
        !self.source.is_id_made_up
    }

    /// Its place among its file's questions, from 0, if it was read from one. Skipped ones count.
    pub fn index(&self) -> Option<usize> {
        self.source.index
    }

    /// The question.
    pub fn question(&self) -> &str {
        &self.question
    }

    /// The text that is asked about. In a [`QaDataset`](crate::QaDataset), equal contexts share one allocation.
    pub fn context(&self) -> &str {
        &self.context
    }

    /// The title of the paragraph or flat record. It is no part of the context.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// The title of the article that holds the paragraph, in SQuAD's arrangement.
    pub fn article(&self) -> Option<&str> {
        self.article.as_deref()
    }

    /// Whether the record's `is_entity` says that the answer is a named entity.
    pub fn is_entity(&self) -> bool {
        self.is_entity
    }

    /// The question's `type`, by which DuReader checklist groups its scores.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The right answers; empty if the example is unanswerable or unlabelled.
    pub fn answers(&self) -> &[GoldAnswer] {
        self.answers.as_deref().unwrap_or_default()
    }

    /// Whether the example has answers, or is known to have none.
    pub fn is_labelled(&self) -> bool {
        self.answers.is_some()
    }

    /// Whether the context is known not to answer the question.
    pub fn is_unanswerable(&self) -> bool {
        self.answers.as_ref().is_some_and(Vec::is_empty)
    }
}

/// In JSON it is a record of the flat layout, with `id`, `question`, `context` and, if it is labelled, `answers`.
impl Serialize for QaExample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let texts = [("id", self.id()), ("question", self.question()), ("context", self.context())];
        let optional = [("title", self.title()), ("type", self.tag())];
        let optional = optional.into_iter().filter_map(|(name, text)| Some((name, text?)));
        texts
            .into_iter()
            .chain(optional)
            .try_for_each(|(name, text)| map.serialize_entry(name, text))?;
        if let Some(answers) = &self.answers {
            let answer =
                |answer: &GoldAnswer| json!({"text": answer.text, "answer_start": answer.start});
            map.serialize_entry("answers", &Vec::from_iter(answers.iter().map(answer)))?;
        }
        map.end()
    }
}

use std::ops::Range;
use std::sync::Arc;

use super::reader::{self, Gaps, Questions};
use crate::error::Result;
use crate::input::Input;
use crate::skipped::Skipped;

/// An answer that a data set holds to be right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoldAnswer {
    text: String,
    start: Option<i64>,
}

impl GoldAnswer {
    /// An answer that starts at code point `start` of its context, if that is known.
    pub fn new(text: impl Into<String>, start: Option<i64>) -> Self {
        Self { text: text.into(), start }
    }

    /// The answer's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file's `answer_start`, in code points. It may be wrong, or negative.
    pub fn start(&self) -> Option<i64> {
        self.start
    }

    /// The answer's bytes in `context`, if its text is where [`Self::start`] says.
    pub fn byte_range(&self, context: &str) -> Option<Range<usize>> {
        let (start, _) = context.char_indices().nth(usize::try_from(self.start?).ok()?)?;
        let found = !self.text.is_empty() && context[start..].starts_with(&self.text);
        found.then(|| start..start + self.text.len())
    }
}

/// A question about a context, with or without its right answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaExample {
    id: String,
    question: String,
    context: Arc<str>,
    title: Option<Arc<str>>,
    article: Option<Arc<str>>,
    tag: Option<String>,
    is_entity: bool,
    answers: Option<Vec<GoldAnswer>>,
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

    /// The id that predictions are stored under.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The question.
    pub fn question(&self) -> &str {
        &self.question
    }

    /// The text that is asked about. In a [`QaDataset`], equal contexts share one allocation.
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

/// How a file arranges its questions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QaLayout {
    /// Articles of paragraphs of questions.
    Squad,
    /// The same, with `version` 2.
    Squad2,
    /// One untitled article that holds every paragraph, as in DuReader robust.
    OneArticle,
    /// SQuAD's arrangement, with typed questions and an empty answer at -1 for "none".
    DuReaderChecklist,
    /// CMRC 2018's own: `context_text`, `query_text`, and answers without offsets.
    Cmrc,
    /// MRQA 2019: a header line, then a paragraph a line.
    Mrqa,
    /// A record for each question.
    Flat,
}

/// The questions of one file as they are, before any check. Ids may repeat, and a question or a
/// context that is missing is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaRecords {
    name: String,
    examples: Vec<QaExample>,
    skipped: usize,
}

impl QaRecords {
    /// Reads a file in any [`QaLayout`].
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        let input = input.into();
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let examples = reader::read(input, Gaps::Empty)?.examples;
        skipped.conclude(examples.len())?;
        super::check_filled(&name, &examples)?;
        Ok(Self { name, examples, skipped: skipped.count() })
    }

    /// Takes examples that a program made, as a file called `name`.
    pub fn new(name: impl Into<String>, examples: Vec<QaExample>) -> Self {
        Self { name: name.into(), examples, skipped: 0 }
    }

    /// How many of the file's records were skipped as invalid.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The questions.
    pub fn examples(&self) -> &[QaExample] {
        &self.examples
    }
}

/// The questions of one file, in its order. There is at least one, and ids are unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaDataset {
    pub(super) name: String,
    pub(super) layout: QaLayout,
    pub(super) examples: Vec<QaExample>,
}

impl QaDataset {
    /// Reads a file in any [`QaLayout`], which is told from its content.
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        let input = input.into();
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let Questions { mut examples, lines, layout } = reader::read(input, Gaps::Invalid)?;
        super::make_unique(&name, &mut examples, &lines, &skipped)?;
        skipped.conclude(examples.len())?;
        super::check_filled(&name, &examples)?;
        Ok(Self { name, layout, examples })
    }

    /// Takes examples that a program made, as a flat file called `name`.
    pub fn new(name: impl Into<String>, mut examples: Vec<QaExample>) -> Result<Self> {
        let name = name.into();
        super::check_filled(&name, &examples)?;
        super::make_unique(&name, &mut examples, &[], &Skipped::new(&name))?;
        Ok(Self { name, layout: QaLayout::Flat, examples })
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the file arranged its questions.
    pub fn layout(&self) -> QaLayout {
        self.layout
    }

    /// The questions.
    pub fn examples(&self) -> &[QaExample] {
        &self.examples
    }

    /// Whether every question is labelled, so that predictions can be scored.
    pub fn is_labelled(&self) -> bool {
        self.examples.iter().all(QaExample::is_labelled)
    }

    /// Whether any question is labelled as having no answer.
    pub fn has_unanswerable(&self) -> bool {
        self.examples.iter().any(QaExample::is_unanswerable)
    }
}

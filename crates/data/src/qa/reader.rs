//! Walks any of the layouts. A record's fields say which level of the tree it is.

use std::collections::HashSet;
use std::sync::Arc;

use super::answers::read_label;
use super::{QaExample, QaLayout};
use crate::error::{Error, Result, excerpt};
use crate::header::KeyColumn;
use crate::input::Input;
use crate::json::JsonFile;
use crate::lines::Lines;
use crate::record::Record;
use crate::skipped::Skipped;
use crate::table::Table;
use crate::text::TextFormat;
use crate::value::Value;

const CONTEXT: &[&str] = &["context", "context_text", "passage"];
const QUESTION: KeyColumn =
    KeyColumn { names: &["question", "query_text"], needed: "`question` and `context`" };

/// What becomes of a record that has no question or no context.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gaps {
    Invalid,
    /// The field is taken as empty, unless no record is whole: it then has another name.
    Empty,
}

/// A file's questions, of which there may be none, and the line of each.
pub(super) struct Questions {
    pub(super) examples: Vec<QaExample>,
    pub(super) lines: Vec<usize>,
    pub(super) layout: QaLayout,
}

pub(super) fn read(input: Input, gaps: Gaps) -> Result<Questions> {
    let mut reader = Reader::new(input.skipped(), gaps);
    let mut file = QuestionFile::open(input)?;
    while file.read(&mut reader)? {}
    let layout = reader.layout();
    match reader.first_gap {
        Some(gap) if !reader.has_whole_record => Err(gap),
        _ => Ok(Questions { examples: reader.examples, lines: reader.lines, layout }),
    }
}

pub(super) enum QuestionFile {
    Json(JsonFile),
    Table(Table),
}

impl QuestionFile {
    pub(super) fn open(input: Input) -> Result<Self> {
        let mut lines = Lines::open(input)?;
        let opens_as_json =
            lines.peek_filled()?.is_some_and(|line| line.text.trim_start().starts_with(['{', '[']));
        if opens_as_json || lines.format(None) == Some(TextFormat::Json) {
            JsonFile::open(lines).map(Self::Json)
        } else {
            Table::open(lines, QUESTION).map(Self::Table)
        }
    }

    /// Gives `reader` the next line or row, or a whole document. It is false at the end.
    pub(super) fn read(&mut self, reader: &mut Reader) -> Result<bool> {
        let result = match self {
            Self::Json(file) => file.read(|value| reader.top_level(value)),
            Self::Table(table) => table.next_row().and_then(|row| {
                row.map_or(Ok(false), |row| {
                    reader.flat(row).map(|()| true).map_err(Error::in_record)
                })
            }),
        };
        Ok(reader.skipped.sift(result)? != Some(false))
    }
}

pub(super) struct Reader {
    /// How many examples came before those that are held.
    taken: usize,
    examples: Vec<QaExample>,
    lines: Vec<usize>,
    skipped: Skipped,
    gaps: Gaps,
    first_gap: Option<Error>,
    has_whole_record: bool,
    contexts: HashSet<Arc<str>>,
    /// The layout, once a field that only one layout has was seen.
    marked_layout: Option<QaLayout>,
    version: Option<String>,
    articles: usize,
    /// The title of the article that is being read.
    article: Option<Arc<str>>,
    has_article_title: bool,
    has_paragraphs: bool,
}

/// What the questions of a paragraph share.
struct Passage {
    /// Absent if the record has no field for it.
    context: Option<Arc<str>>,
    title: Option<Arc<str>>,
}

impl Reader {
    pub(super) fn new(skipped: Skipped, gaps: Gaps) -> Self {
        Self {
            taken: 0,
            examples: Vec::new(),
            lines: Vec::new(),
            skipped,
            gaps,
            first_gap: None,
            has_whole_record: false,
            contexts: HashSet::new(),
            marked_layout: None,
            version: None,
            articles: 0,
            article: None,
            has_article_title: false,
            has_paragraphs: false,
        }
    }

    /// The examples that are held, which are then forgotten.
    pub(super) fn take(&mut self) -> Vec<QaExample> {
        self.taken += self.examples.len();
        self.lines.clear();
        self.contexts.clear();
        std::mem::take(&mut self.examples)
    }

    fn layout(&self) -> QaLayout {
        let version = self.version.as_deref().map(|text| text.trim_start_matches(['v', 'V']));
        self.marked_layout.unwrap_or(match version {
            _ if !self.has_paragraphs => QaLayout::Flat,
            Some(version) if version == "2" || version.starts_with("2.") => QaLayout::Squad2,
            None if self.articles == 1 && !self.has_article_title => QaLayout::OneArticle,
            _ => QaLayout::Squad,
        })
    }

    /// Hands each of `values` to `read` as a record. A fault ends only its own record, if it may be skipped.
    fn each<'a>(
        &mut self,
        values: impl Iterator<Item = Value<'a>>,
        read: impl Fn(&mut Self, Record<'a>) -> Result<()>,
    ) -> Result<()> {
        for value in values {
            let result = value.record().and_then(|record| read(self, record));
            self.skipped.sift(result.map_err(Error::in_record))?;
        }
        Ok(())
    }

    fn top_level(&mut self, value: Value<'_>) -> Result<()> {
        if let Some(record) = value
            .record()
            .ok()
            .filter(|record| record.first_of(&["question", "qas", "paragraphs"]).is_none())
        {
            if record.has("data") {
                self.version = record.optional_text(&["version"])?;
                return self.each(record.require(&["data"])?.list()?, Self::item);
            } else if record.has("header") {
                self.marked_layout = Some(QaLayout::Mrqa);
                return Ok(());
            }
        }
        self.each(value.one_or_many()?, Self::item)
    }

    fn item(&mut self, record: Record<'_>) -> Result<()> {
        if record.has("paragraphs") {
            self.articles += 1;
            let title = record.optional_text(&["title"])?;
            let paragraphs = record.require(&["paragraphs"])?.list()?;
            self.article = title.filter(|title| !title.is_empty()).map(Arc::from);
            self.has_article_title |= self.article.is_some();
            self.each(paragraphs, Self::paragraph)?;
            self.article = None;
            Ok(())
        } else if record.has("qas") {
            self.paragraph(record)
        } else {
            self.flat(record)
        }
    }

    fn paragraph(&mut self, paragraph: Record<'_>) -> Result<()> {
        self.has_paragraphs = true;
        if paragraph.has("context_text") {
            self.marked_layout = Some(QaLayout::Cmrc);
        }
        let questions = paragraph.require(&["qas"])?.list()?;
        let passage = match self.passage(&paragraph) {
            Err(error) if self.skipped.is_allowed() => {
                self.skipped.add(questions.len(), &error);
                return Ok(());
            }
            passage => passage?,
        };
        self.each(questions, |reader, mut question| {
            let id = reader.identify(&mut question)?;
            let text = reader.text(&question, QUESTION.names)?;
            reader.question(id, text, &question, &passage)
        })
    }

    fn flat(&mut self, mut record: Record<'_>) -> Result<()> {
        let id = self.identify(&mut record)?;
        let text = self.text(&record, QUESTION.names)?;
        let passage = self.passage(&record)?;
        self.question(id, text, &record, &passage)
    }

    /// The question or the context, or nothing for a gap that is allowed.
    fn text(&mut self, record: &Record<'_>, names: &[&str]) -> Result<Option<String>> {
        match record.require(names).and_then(|value| value.text()) {
            Err(gap) if self.gaps == Gaps::Empty && record.get(names)?.is_none() => {
                self.first_gap.get_or_insert(gap);
                Ok(None)
            }
            text => text.map(Some),
        }
    }

    fn passage(&mut self, record: &Record<'_>) -> Result<Passage> {
        let context = self.text(record, CONTEXT)?.map(|text| {
            self.contexts.get(text.as_str()).cloned().unwrap_or_else(|| {
                let context: Arc<str> = text.into();
                self.contexts.insert(context.clone());
                context
            })
        });
        let title = record.optional_text(&["title"])?.filter(|title| !title.is_empty());
        Ok(Passage { context, title: title.map(Arc::from) })
    }

    /// The question's id, or its number in the file. Later errors name the question by it.
    fn identify(&self, question: &mut Record<'_>) -> Result<String> {
        // MRQA keeps the source's `id`, but its predictions go by `qid`.
        for name in ["qid", "query_id", "question_id", "id"] {
            if let Some(id) = question.optional_name(&[name])? {
                question.label = format!("question {}", excerpt(&id));
                return Ok(id);
            }
        }
        Ok((self.taken + self.examples.len() + self.skipped.count() + 1).to_string())
    }

    fn question(
        &mut self,
        id: String,
        question: Option<String>,
        record: &Record<'_>,
        passage: &Passage,
    ) -> Result<()> {
        self.has_whole_record |= question.is_some() && passage.context.is_some();
        let context = passage.context.clone().unwrap_or_default();
        let mut example = QaExample::new(id, question.unwrap_or_default(), context);
        let label = read_label(record)?;
        if let Some(answers) = label.answers {
            example = example.with_answers(answers);
        }
        if let Some(title) = &passage.title {
            example = example.with_title(title.clone());
        }
        if let Some(article) = &self.article {
            example = example.with_article(article.clone());
        }
        if let Some(flag) = record.filled(&["is_entity"])? {
            example = example.with_entity(flag.flag()?);
        }
        if let Some(tag) = record.optional_name(&["type"])? {
            example = example.with_tag(tag);
            if label.has_placeholder {
                self.marked_layout = Some(QaLayout::DuReaderChecklist);
            }
        }
        self.examples.push(example);
        self.lines.push(record.line());
        Ok(())
    }
}

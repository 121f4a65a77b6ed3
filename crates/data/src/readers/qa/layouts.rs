//! Reads questions in any layout. A record's fields show whether it is an article, a paragraph or a question.

use std::collections::HashSet;
use std::sync::Arc;

use super::answers::{answer_field, read_label};
use super::example::{QaExample, Source};
use super::file::{LONE_QUESTION, QUESTION, QuestionFile};
use super::line_ends::{Breaks, LineEnds};
use crate::error::{Error, Place, Result};
use crate::excerpt::excerpt;
use crate::input::Input;
use crate::lines::Lines;
use crate::readers::columns::Columns;
use crate::readers::taken::Notice;
use crate::records::field::FieldValue;
use crate::records::record::{Record, canonical_name};
use crate::skipped::Skipped;

const CONTEXT: &[&str] = &["context", "context_text", "passage"];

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

/// What becomes of a record that has no question or no context.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MissingFields {
    Invalid,
    /// The field is taken as empty, unless no record is whole: it then has another name.
    Empty,
    /// No context is read, and a record that has no question, or a blank one, is invalid.
    ContextIgnored,
}

/// Collects the questions of a file.
pub(super) struct QuestionReader {
    /// How many examples came before those that are held, less any that were then skipped.
    pub(super) taken: usize,
    pub(super) examples: Vec<QaExample>,
    /// The line of each example.
    pub(super) lines: Vec<usize>,
    /// The most bytes in a question.
    pub(super) question_limit: usize,
    file: String,
    columns: Columns,
    line_ends: LineEnds,
    skipped: Skipped,
    missing: MissingFields,
    first_missing: Option<Error>,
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
    /// The name of that field.
    field: String,
    breaks: Breaks,
    title: Option<Arc<str>>,
}

impl QuestionReader {
    pub(super) fn new(input: &Input, columns: &Columns, missing: MissingFields) -> Self {
        Self {
            taken: 0,
            examples: Vec::new(),
            lines: Vec::new(),
            question_limit: usize::MAX,
            file: input.name().to_owned(),
            columns: columns.clone(),
            line_ends: LineEnds::default(),
            skipped: input.skipped(),
            missing,
            first_missing: None,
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

    pub(super) fn read_all(
        input: Input,
        columns: &Columns,
        missing: MissingFields,
    ) -> Result<Self> {
        let mut reader = Self::new(&input, columns, missing);
        let mut file = QuestionFile::open(input.unhurried(), columns)?;
        while reader.read(&mut file)? {}
        reader.line_ends.settle(&mut reader.examples, &reader.file);
        reader.first_missing.take().filter(|_| !reader.has_whole_record).map_or(Ok(reader), Err)
    }

    /// Reads the next line or row of `file`, or its whole document. Gives false at the end.
    pub(super) fn read(&mut self, file: &mut QuestionFile) -> Result<bool> {
        let result = match file {
            QuestionFile::Json(file) => file.read(|value| self.top_level(value)),
            QuestionFile::Table(table) => table.next_row().and_then(|row| {
                row.map_or(Ok(false), |row| self.flat(row).map(|()| true).map_err(Error::in_record))
            }),
            QuestionFile::Lines(lines) => self.line(lines),
        };
        Ok(self.skipped.skip_if_allowed(result)? != Some(false))
    }

    /// Reads the next line as a question. Gives false at the end.
    fn line(&mut self, lines: &mut Lines) -> Result<bool> {
        let Some(mut line) = lines.next_record_line()? else { return Ok(false) };
        line.check()?;
        self.check_length(&line.text, || lines.place(line.number))?;
        let index = self.next_index();
        let mut example = QaExample::new((index + 1).to_string(), line.text, "");
        example.source = Source { index: Some(index), is_id_made_up: true };
        self.examples.push(example);
        self.lines.push(line.number);
        Ok(true)
    }

    fn check_length(&self, question: &str, place: impl FnOnce() -> Place) -> Result<()> {
        let (bytes, limit) = (question.len(), self.question_limit);
        if bytes <= limit {
            return Ok(());
        }
        let cause = format!("the question has {bytes} bytes, and the most is {limit}");
        Err(place().ambiguous(cause, "shorten it").in_record())
    }

    fn next_index(&self) -> usize {
        self.taken + self.examples.len() + self.skipped.count()
    }

    /// The examples that are held, which are then forgotten.
    pub(super) fn take(&mut self) -> Vec<QaExample> {
        self.line_ends.settle(&mut self.examples, &self.file);
        self.taken += self.examples.len();
        self.contexts.clear();
        std::mem::take(&mut self.examples)
    }

    pub(super) fn layout(&self) -> QaLayout {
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
        values: impl Iterator<Item = FieldValue<'a>>,
        read: impl Fn(&mut Self, Record<'a>) -> Result<()>,
    ) -> Result<()> {
        for value in values {
            let result = Record::object(&value).and_then(|record| read(self, record));
            self.skipped.skip_if_allowed(result.map_err(Error::in_record))?;
        }
        Ok(())
    }

    fn top_level(&mut self, value: FieldValue<'_>) -> Result<()> {
        // An item of a streamed list has a path.
        if !value.path().is_empty() {
            return self.each(std::iter::once(value), Self::item);
        } else if let Some(record) = Record::object(&value)
            .ok()
            .filter(|record| {
                self.columns.text.as_ref().is_none_or(|choice| !record.has(&canonical_name(choice)))
            })
            .filter(|record| record.first_of(&["question", "qas", "paragraphs"]).is_none())
            .filter(|record| {
                self.missing != MissingFields::ContextIgnored
                    || record.first_of(LONE_QUESTION).is_none()
            })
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
            let text = reader.question_field(&question)?;
            reader.question(id, text, &question, &passage)
        })
    }

    fn flat(&mut self, mut record: Record<'_>) -> Result<()> {
        let id = self.identify(&mut record)?;
        let text = self.question_field(&record)?;
        let passage = self.passage(&record)?;
        self.question(id, text, &record, &passage)
    }

    fn question_field<'a>(&mut self, record: &Record<'a>) -> Result<Option<FieldValue<'a>>> {
        if self.missing != MissingFields::ContextIgnored {
            return self.field(record, Columns::text_column, QUESTION);
        }
        // Beside `question`, a field called `text` is likely the context.
        let name = record.first_of(LONE_QUESTION).unwrap_or(LONE_QUESTION[0]);
        match self.field(record, Columns::text_column, &[name])? {
            Some(field) if field.text()?.trim().is_empty() => Err(field.invalid("a question")),
            field => Ok(field),
        }
    }

    /// The field of the question or the context, or nothing if it is missing and that is allowed.
    fn field<'a>(
        &mut self,
        record: &Record<'a>,
        choice: fn(&Columns) -> Option<&str>,
        usual: &[&str],
    ) -> Result<Option<FieldValue<'a>>> {
        let chosen = choice(&self.columns.for_record(record)).map(|choice| record.chosen(choice));
        let chosen = chosen.as_deref();
        let names = if chosen.is_some() { chosen.as_slice() } else { usual };
        let field = record.require(names).and_then(|field| match field.is_null() {
            true => Err(field.invalid("a string")),
            false => Ok(field),
        });
        match field {
            Err(error) if self.missing == MissingFields::Empty && record.get(names)?.is_none() => {
                self.first_missing.get_or_insert(error);
                Ok(None)
            }
            field => field.map(Some),
        }
    }

    fn passage(&mut self, record: &Record<'_>) -> Result<Passage> {
        let title =
            record.optional_text(&["title"])?.filter(|title| !title.is_empty()).map(Arc::from);
        let field = match self.missing {
            MissingFields::ContextIgnored => None,
            _ => self.field(record, Columns::text_b_column, CONTEXT)?,
        };
        let Some(field) = field else {
            return Ok(Passage {
                context: None,
                field: String::new(),
                breaks: Breaks::default(),
                title,
            });
        };
        let text = field.text()?;
        let breaks = match text.contains('\n') {
            true => Breaks::new(&record.as_written(&field)?, &text),
            false => Breaks::default(),
        };
        let context = self.contexts.get(text.as_str()).cloned().unwrap_or_else(|| {
            let context: Arc<str> = text.into();
            self.contexts.insert(context.clone());
            context
        });
        Ok(Passage { context: Some(context), field: field.path().to_owned(), breaks, title })
    }

    /// The question's id, if it has one. Later errors name the question by it.
    fn identify(&self, question: &mut Record<'_>) -> Result<Option<String>> {
        let columns = self.columns.for_record(question);
        let id = match columns.id {
            Some(_) => question.id(&columns.id)?,
            // MRQA keeps the source's `id`, but its predictions go by `qid`.
            None => (["qid", "query_id", "question_id", "id"].iter())
                .find_map(|name| question.optional_name(&[name]).transpose())
                .transpose()?,
        };
        if let Some(id) = &id {
            question.label = format!("question {}", excerpt(id));
        }
        Ok(id)
    }

    fn question(
        &mut self,
        id: Option<String>,
        question: Option<FieldValue<'_>>,
        record: &Record<'_>,
        passage: &Passage,
    ) -> Result<()> {
        self.has_whole_record |= question.is_some() && passage.context.is_some();
        let context = passage.context.clone().unwrap_or_default();
        let index = self.next_index();
        let source = Source { index: Some(index), is_id_made_up: id.is_none() };
        let id = id.unwrap_or_else(|| (index + 1).to_string());
        let text = question.as_ref().map(FieldValue::text).transpose()?;
        self.check_length(text.as_deref().unwrap_or_default(), || record.place())?;
        let mut example = QaExample::new(id, text.unwrap_or_default(), context);
        let columns = self.columns.for_record(record);
        let label = read_label(record, &columns)?;
        example.source = source;
        example.answers = label.answers;
        example.title = passage.title.clone();
        example.article = self.article.clone();
        example.is_entity = record.filled(&["is_entity"])?.map_or(Ok(false), |flag| flag.flag())?;
        example.tag = record.optional_name(&["type"])?;
        if example.tag.is_some() && label.has_placeholder {
            self.marked_layout = Some(QaLayout::DuReaderChecklist);
        }
        if self.taken + self.examples.len() == 0 {
            let mut notice = Notice::default().field("question", question.as_ref());
            if self.missing != MissingFields::ContextIgnored {
                notice = notice.column("context", &passage.field, &excerpt(example.context()));
            }
            if let Some(name) = answer_field(record, &columns) {
                let first = example.answers().first().map_or("", |answer| answer.text());
                notice = notice.column("answer", &name, &excerpt(first));
            }
            notice
                .field(
                    "id",
                    columns.id.as_ref().and_then(|_| record.id_field(&columns.id).ok()?).as_ref(),
                )
                .log(&self.file);
        }
        self.line_ends.place(&mut example, self.examples.len(), &passage.breaks, &self.file);
        self.examples.push(example);
        self.lines.push(record.line());
        Ok(())
    }
}

//! Walks any of the layouts. A record's fields say which level of the tree it is.

use std::collections::HashSet;
use std::sync::Arc;

use super::answers::read_label;
use super::{QaExample, QaLayout, QaRecords};
use crate::error::{Result, excerpt};
use crate::header::KeyColumn;
use crate::input::Input;
use crate::lines::Lines;
use crate::record::{Record, Source, Value};
use crate::table::Table;

const CONTEXT: &[&str] = &["context", "context_text", "passage"];
const QUESTION: KeyColumn =
    KeyColumn { names: &["question", "query_text"], needed: "`question` and `context`" };

pub(super) fn read(input: Input) -> Result<(QaRecords, QaLayout)> {
    let (name, extension) = (input.name().to_owned(), input.extension());
    let mut lines = Lines::open(input)?;
    let mut reader = Reader::default();
    let opens_as_json =
        lines.peek_filled()?.is_some_and(|line| line.text.trim_start().starts_with(['{', '[']));
    if opens_as_json || ["json", "jsonl", "ndjson"].contains(&extension.as_str()) {
        let text = lines.rest()?;
        for value in (Source { file: &name, text: &text, first_line: 1 }).json_values() {
            reader.top_level(value?)?;
        }
    } else {
        let mut table = Table::open(lines, QUESTION, &extension)?;
        while let Some((_, row)) = table.next_row()? {
            reader.flat(row)?;
        }
    }
    let layout = reader.layout();
    super::check_filled(&name, &reader.examples)?;
    Ok((QaRecords::new(name, reader.examples), layout))
}

#[derive(Default)]
struct Reader {
    examples: Vec<QaExample>,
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
    context: Arc<str>,
    title: Option<Arc<str>>,
}

impl Reader {
    fn layout(&self) -> QaLayout {
        let version = self.version.as_deref().map(|text| text.trim_start_matches(['v', 'V']));
        self.marked_layout.unwrap_or(match version {
            _ if !self.has_paragraphs => QaLayout::Flat,
            Some(version) if version == "2" || version.starts_with("2.") => QaLayout::Squad2,
            None if self.articles == 1 && !self.has_article_title => QaLayout::OneArticle,
            _ => QaLayout::Squad,
        })
    }

    fn top_level(&mut self, value: Value<'_>) -> Result<()> {
        let items = if value.is_list() {
            value.list()?
        } else {
            let record = value.record()?;
            let is_item = ["question", "qas", "paragraphs"].iter().any(|name| record.has(name));
            if is_item || !record.has("data") && !record.has("header") {
                return self.item(record);
            } else if !record.has("data") {
                self.marked_layout = Some(QaLayout::Mrqa);
                return Ok(());
            }
            self.version = record.optional_text(&["version"])?;
            record.require(&["data"])?.list()?
        };
        items.iter().try_for_each(|item| self.item(item.record()?))
    }

    fn item(&mut self, record: Record<'_>) -> Result<()> {
        if record.has("paragraphs") {
            self.articles += 1;
            let title = record.optional_text(&["title"])?;
            self.article = title.filter(|title| !title.is_empty()).map(Arc::from);
            self.has_article_title |= self.article.is_some();
            let paragraphs = record.require(&["paragraphs"])?.list()?;
            paragraphs.iter().try_for_each(|paragraph| self.paragraph(&paragraph.record()?))?;
            self.article = None;
            Ok(())
        } else if record.has("qas") {
            self.paragraph(&record)
        } else {
            self.flat(record)
        }
    }

    fn paragraph(&mut self, paragraph: &Record<'_>) -> Result<()> {
        self.has_paragraphs = true;
        if paragraph.has("context_text") {
            self.marked_layout = Some(QaLayout::Cmrc);
        }
        let passage = self.passage(paragraph)?;
        for question in paragraph.require(&["qas"])?.list()? {
            let mut question = question.record()?;
            let id = self.identify(&mut question)?;
            self.question(id, &question, &passage)?;
        }
        Ok(())
    }

    fn flat(&mut self, mut record: Record<'_>) -> Result<()> {
        let id = self.identify(&mut record)?;
        record.require(QUESTION.names)?;
        let passage = self.passage(&record)?;
        self.question(id, &record, &passage)
    }

    fn passage(&mut self, record: &Record<'_>) -> Result<Passage> {
        let text = record.require(CONTEXT)?.text()?;
        let context = self.contexts.get(text.as_str()).cloned().unwrap_or_else(|| {
            let context: Arc<str> = text.into();
            self.contexts.insert(context.clone());
            context
        });
        let title = record.optional_text(&["title"])?.filter(|title| !title.is_empty());
        Ok(Passage { context, title: title.map(Arc::from) })
    }

    /// The question's id, or its number in the file. Later errors name the question by it.
    fn identify(&self, question: &mut Record<'_>) -> Result<String> {
        // MRQA keeps the source's `id`, but its predictions go by `qid`.
        for name in ["qid", "query_id", "question_id", "id"] {
            if let Some(id) = question.optional_text(&[name])? {
                question.relabel(format!("question {}", excerpt(&id)));
                return Ok(id);
            }
        }
        Ok((self.examples.len() + 1).to_string())
    }

    fn question(&mut self, id: String, record: &Record<'_>, passage: &Passage) -> Result<()> {
        let question = record.require(QUESTION.names)?.text()?;
        let mut example = QaExample::new(id, question, passage.context.clone());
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
        if let Some(tag) = record.optional_text(&["type"])? {
            example = example.with_tag(tag);
            if label.has_placeholder {
                self.marked_layout = Some(QaLayout::DuReaderChecklist);
            }
        }
        self.examples.push(example);
        Ok(())
    }
}

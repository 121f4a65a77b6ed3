//! A corpus that is built, which writes itself as a SQuAD 2.0 file and its dropped records as JSON Lines.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};

use diptych_data::QaExample;
use serde::Serialize;
use serde_json::json;

use crate::drop_reason::DropReason;
use crate::labels::Kept;
use crate::negatives::Negative;
use crate::report::Report;
use crate::sampler::Context;

/// The records that were kept, their negatives, and those that were dropped. It borrows its sources.
#[derive(Debug)]
pub struct Corpus<'a> {
    /// Each distinct context, as the first record that has it.
    pub(crate) passages: Vec<&'a QaExample>,
    pub(crate) kept: Vec<Kept<'a>>,
    pub(crate) negatives: Vec<Negative>,
    pub(crate) dropped: Vec<(&'a str, &'a QaExample, DropReason)>,
    pub(crate) report: Report,
}

#[derive(Serialize)]
struct Document<'a> {
    version: &'static str,
    data: Vec<Article<'a>>,
}

#[derive(Serialize)]
struct Article<'a> {
    title: &'a str,
    paragraphs: Vec<Paragraph<'a>>,
}

#[derive(Serialize)]
struct Paragraph<'a> {
    #[serde(skip)]
    article: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    context: &'a str,
    qas: Vec<Question<'a>>,
}

#[derive(Serialize)]
struct Question<'a> {
    id: String,
    question: &'a str,
    answers: Vec<Answer<'a>>,
    is_impossible: bool,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    tag: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_entity: bool,
    /// The kind, if it is a negative that was made here.
    #[serde(skip_serializing_if = "Option::is_none")]
    negative: Option<&'static str>,
}

#[derive(Serialize)]
struct Answer<'a> {
    text: &'a str,
    answer_start: usize,
}

impl<'a> Paragraph<'a> {
    fn of(example: &'a QaExample) -> Self {
        let article = example.article().or(example.title()).unwrap_or_default();
        Self { article, title: example.title(), context: example.context(), qas: Vec::new() }
    }
}

impl Corpus<'_> {
    /// What each step did.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Writes the SQuAD 2.0 file. An id that is taken gets a suffix, such as `-2`, and a negative's id is
    /// its question's with its kind.
    pub fn write(&self, writer: impl Write) -> io::Result<()> {
        let mut writer = BufWriter::new(writer);
        serde_json::to_writer(
            &mut writer,
            &Document { version: "v2.0", data: articles(self.paragraphs()) },
        )?;
        writeln!(writer)?;
        writer.flush()
    }

    /// Writes a JSON line for each dropped record, with its `reason` and `file`. Once mended, the lines are an input.
    pub fn write_dropped(&self, writer: impl Write) -> io::Result<()> {
        write_dropped(&self.dropped, writer)
    }

    fn paragraphs(&self) -> Vec<Paragraph<'_>> {
        let mut paragraphs =
            Vec::from_iter(self.passages.iter().map(|&passage| Paragraph::of(passage)));
        let mut ids = Ids::new(self.kept.iter().map(|record| record.example.id()));
        let mut own_ids = Vec::with_capacity(self.kept.len());
        for record in &self.kept {
            let (example, context) = (record.example, record.example.context());
            let answers = Vec::from_iter(record.labels.spans.iter().map(|span| Answer {
                text: &context[span.clone()],
                answer_start: context[..span.start].chars().count(),
            }));
            let id = ids.own(example.id());
            own_ids.push(id.clone());
            paragraphs[record.passage].qas.push(Question {
                id,
                question: example.question(),
                is_impossible: answers.is_empty(),
                answers,
                tag: example.tag(),
                is_entity: example.is_entity(),
                negative: None,
            });
        }
        for negative in &self.negatives {
            let (record, kind) = (&self.kept[negative.record], negative.kind.name());
            let paragraph = match &negative.context {
                &Context::Passage(passage) => passage,
                Context::Shortened { text, has_title } => {
                    let whole = Paragraph::of(self.passages[record.passage]);
                    paragraphs.push(Paragraph {
                        context: text,
                        title: whole.title.filter(|_| *has_title),
                        ..whole
                    });
                    paragraphs.len() - 1
                }
            };
            paragraphs[paragraph].qas.push(Question {
                id: ids.fresh(format!("{}-{kind}", own_ids[negative.record])),
                question: record.example.question(),
                answers: Vec::new(),
                is_impossible: true,
                tag: None,
                is_entity: false,
                negative: Some(kind),
            });
        }
        paragraphs
    }
}

pub(crate) fn write_dropped(
    dropped: &[(&str, &QaExample, DropReason)],
    writer: impl Write,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    for (file, example, reason) in dropped {
        let answers = example
            .answers()
            .iter()
            .map(|answer| json!({"text": answer.text(), "answer_start": answer.start()}));
        let mut record = json!({
            "reason": reason,
            "file": file,
            "id": example.id(),
            "title": example.title(),
            "question": example.question(),
            "context": example.context(),
            "answers": example.is_labelled().then(|| Vec::from_iter(answers)),
            "type": example.tag(),
            "is_entity": example.is_entity().then_some(true),
        });
        record.as_object_mut().expect("it is an object").retain(|_, value| !value.is_null());
        writeln!(writer, "{record}")?;
    }
    writer.flush()
}

/// Groups paragraphs by their article's title, in the order in which the titles first come.
fn articles(paragraphs: Vec<Paragraph<'_>>) -> Vec<Article<'_>> {
    let (mut articles, mut numbers) = (Vec::new(), HashMap::new());
    for paragraph in paragraphs {
        let number = *numbers.entry(paragraph.article).or_insert_with(|| {
            articles.push(Article { title: paragraph.article, paragraphs: Vec::new() });
            articles.len() - 1
        });
        articles[number].paragraphs.push(paragraph);
    }
    articles
}

/// Makes ids unique. The first record that came with an id keeps it.
struct Ids<'a> {
    unclaimed: HashSet<&'a str>,
    /// Every id that came or was made, with the last suffix that was tried after it.
    taken: HashMap<String, usize>,
}

impl<'a> Ids<'a> {
    fn new(given: impl Iterator<Item = &'a str>) -> Self {
        let unclaimed = HashSet::from_iter(given);
        Self { taken: unclaimed.iter().map(|&id| (id.to_owned(), 1)).collect(), unclaimed }
    }

    fn own(&mut self, id: &str) -> String {
        if self.unclaimed.remove(id) { id.to_owned() } else { self.fresh(id.to_owned()) }
    }

    fn fresh(&mut self, stem: String) -> String {
        let mut id = stem.clone();
        while self.taken.contains_key(&id) {
            let suffix = self.taken.get_mut(&stem).expect("the stem was the first to be taken");
            *suffix += 1;
            id = format!("{stem}-{suffix}");
        }
        self.taken.insert(id.clone(), 1);
        id
    }
}

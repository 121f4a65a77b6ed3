//! Texts that belong together, for training and scoring embeddings: pairs, triplets and scored pairs.

use super::columns::Columns;
use super::labelled::{PAIRS, SINGLES};
use super::layout::{Unnamed, open_texts};
use super::taken::Notice;
use crate::error::Result;
use crate::input::Input;
use crate::records::field::{FieldValue, parse_number};
use crate::records::header::KeyColumn;
use crate::records::record::{Record, canonical_name};
use crate::records::stream::{RecordReader, RecordStream, impl_record_iterator};

// In each list, the first that a record has is taken. The usual names of a classifier's pairs count too.
const ANCHORS: [&str; 4] = ["anchor", "query", "question", "sent0"];
const POSITIVES: [&str; 8] =
    ["positive", "pos", "positives", "passage", "document", "context", "answer", "sent1"];
const SCORES: [&str; 8] = [
    "score",
    "similarity",
    "similarity_score",
    "label",
    "is_duplicate",
    "quality",
    "relevance",
    "relevant",
];
/// How the names of negatives begin, as in `negative_1`.
const NEGATIVES: [&str; 3] = ["neg", "hard_neg", "text_b_neg"];

/// A text with those that are like it and unlike it.
#[derive(Clone, Debug, PartialEq)]
pub struct TextGroup {
    /// The record's own id.
    pub id: Option<String>,
    /// The query, or the first text of a pair.
    pub anchor: String,
    /// The texts that match it, or the second text of a scored pair. A text that stands alone has none.
    pub positives: Vec<String>,
    /// The texts that do not match it.
    pub negatives: Vec<String>,
    /// How alike the texts of a pair are.
    pub score: Option<f64>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
}

/// A stream of [`TextGroup`]s, which ends after its first error.
pub struct TextGroups {
    records: RecordStream<TextGroup>,
}

impl TextGroups {
    /// Opens a table with or without a header, JSON Lines, a JSON list, or a text on each line. Columns whose names
    /// are not known go by their order, as in sentence-transformers.
    pub fn open(input: Input, columns: &Columns) -> Result<Self> {
        let (reader, columns) = open(input, columns)?;
        let (has_columns, mut roles) = (reader.has_columns(), None);
        let records = RecordStream::of(reader, move |record| {
            if roles.is_none() {
                let found = Roles::of(record, &columns)?;
                if has_columns {
                    found.notice(record).id(record, &columns).log(record.file());
                }
                roles = Some(found);
            }
            roles.as_ref().expect("they were just found").read(record, &columns)
        });
        Ok(Self { records })
    }
}

impl_record_iterator!(TextGroups, TextGroup);

/// Whether a file is laid out as those for question answering are. One that cannot be read is not.
pub fn holds_questions(input: Input) -> bool {
    let is_nested = |record: &Record<'_>, name| {
        record.get(&[name]).ok().flatten().is_some_and(|it| it.is_list() || it.is_object())
    };
    let has_questions = |record: &Record<'_>| {
        Ok(["data", "paragraphs", "qas", "header"].into_iter().any(|name| is_nested(record, name))
            && !record.is_task
            || ["question", "context"].iter().all(|name| record.has(name))
                && record.first_of(&["answers", "answer", "is_impossible"]).is_some())
    };
    // With the header settled, a file of texts logs nothing here.
    let first = open(input, &Columns::new().header(true).text("question"));
    first.and_then(|(mut reader, _)| reader.next(has_questions)).is_ok_and(|it| it == Some(true))
}

fn open<T>(input: Input, columns: &Columns) -> Result<(RecordReader<T>, Columns)> {
    let usual =
        ANCHORS.into_iter().chain(POSITIVES).chain(SINGLES).chain(PAIRS.map(|[first, _]| first));
    let key = KeyColumn::new(
        columns.header_names().chain(usual),
        "`anchor` and `positive`, with any `negative` or `score`, or the chosen columns",
    );
    open_texts(input.unhurried().into_lines()?, columns, key, Unnamed::InOrder)
}

/// The canonical names of the fields that are taken, as a file's first record shows them.
struct Roles {
    anchor: String,
    positive: Option<String>,
    negatives: Vec<String>,
    score: Option<String>,
}

impl Roles {
    fn of(record: &Record<'_>, columns: &Columns) -> Result<Self> {
        let chosen = |choice: &Option<String>| choice.as_ref().map(|choice| record.chosen(choice));
        let usual = |names: &[&str]| record.first_of(names).map(str::to_owned);
        let id = record.id_field(&columns.id)?.map(|id| id.path().to_owned());
        let mut score = chosen(&columns.label).or_else(|| usual(&SCORES));

        let (mut texts, mut numbers, mut negatives) = (Vec::new(), Vec::new(), Vec::new());
        for (name, field) in
            record.fields_but(&Vec::from_iter(id.iter().chain(&score).map(|it| &**it)))
        {
            let name = canonical_name(&name);
            match field.text().ok().and_then(|text| parse_number(&text)) {
                _ if is_other(&name) || field.is_object() => {}
                _ if is_negative(&name) => negatives.push(name),
                // The last field of a tuple has no name but its number.
                Some(_) if texts.len() == 2 && name == "3" => score = score.or(Some(name)),
                Some(_) => numbers.push(name),
                None => texts.push(name),
            }
        }

        let pair = PAIRS.iter().find(|pair| pair.iter().all(|name| record.has(name)));
        let pair = pair.filter(|_| usual(&ANCHORS).and(usual(&POSITIVES)).is_none());
        let named =
            |side: usize, names| pair.map(|pair| pair[side].to_owned()).or_else(|| usual(names));
        let (own_anchor, own_positive) = (chosen(&columns.text), chosen(&columns.text_b));
        let anchor = own_anchor
            .clone()
            .or(named(0, &ANCHORS).filter(|it| Some(it) != own_positive.as_ref()));
        let positive =
            own_positive.or(named(1, &POSITIVES).filter(|it| Some(it) != anchor.as_ref()));
        // The texts that no name has placed go by their order, if the named ones keep to that too.
        let is_in_place =
            |name: &Option<String>, place| name.is_none() || name.as_ref() == texts.get(place);
        let is_in_order = is_in_place(&anchor, 0) && is_in_place(&positive, 1);
        texts.retain(|name| ![&anchor, &positive].contains(&&Some(name.clone())));
        let (anchor, positive) = match (anchor, positive) {
            (Some(anchor), positive) if positive.is_some() || own_anchor.is_some() => {
                (anchor, positive)
            }
            (None, Some(only)) if texts.is_empty() && columns.text_b.is_none() => (only, None),
            _ if !is_in_order && texts.len() > 1 => {
                return Err(record.place().ambiguous(
                    format!(
                        "it is not plain which of `{}` is the other text of the pair",
                        texts.join("`, `")
                    ),
                    "choose the two with --text-column and --text-b-column (`Columns` in Rust)",
                ));
            }
            (anchor, positive) => {
                let mut rest = texts.drain(..);
                let anchor =
                    anchor.or_else(|| rest.next()).unwrap_or_else(|| ANCHORS[0].to_owned());
                let positive = positive.or_else(|| rest.next());
                negatives.extend(rest.take_while(|_| score.is_none()));
                (anchor, positive)
            }
        };
        score.take_if(|_| columns.ignores_labels);
        if anchor == "premise" && score.is_some() && columns.label.is_none() {
            return Err(record.place().ambiguous(
                "the labels of premises and hypotheses are classes, and not scores of similarity",
                "make triplets of a premise, an entailed hypothesis and a contradicting one; or, if the labels \
                 are scores, name their column with --label-column (`Columns::label` in Rust)",
            ));
        }
        let mut negatives = chosen(&columns.text_b_neg).map_or(negatives, |name| vec![name]);
        negatives.retain(|name| positive.as_ref().is_some_and(|it| ![it, &anchor].contains(&name)));
        negatives.retain(|_| !columns.ignores_labels);
        let is_pair = positive.is_some() && negatives.is_empty();
        let unread = texts
            .iter()
            .chain(&numbers)
            .find(|&name| *name != anchor && Some(name) != positive.as_ref());
        if let Some(name) = unread.filter(|_| is_pair && score.is_none() && !columns.ignores_labels)
        {
            log::warn!(
                "{}: `{name}` is not read, so every pair is taken to match; if it holds scores or negatives, choose it \
                 with --label-column or --negative-column, and otherwise add --no-labels",
                record.file()
            );
        }
        Ok(Self {
            anchor,
            positive,
            negatives,
            score: score.filter(|_| is_pair || columns.label.is_some()),
        })
    }

    fn notice(&self, record: &Record<'_>) -> Notice {
        let roles = [("text", &self.anchor)].into_iter();
        let roles = roles.chain(self.positive.iter().map(|name| ("second text", name)));
        let roles = roles.chain(self.negatives.iter().map(|name| ("negative", name)));
        roles
            .chain(self.score.iter().map(|name| ("score", name)))
            .fold(Notice::default(), |notice, (role, name)| {
                notice.field(role, record.get(&[name]).ok().flatten().as_ref())
            })
    }

    fn read(&self, record: &Record<'_>, columns: &Columns) -> Result<TextGroup> {
        let anchor = filled(&record.require(&[&self.anchor])?)?;
        let (mut positives, mut negatives) = (Vec::new(), Vec::new());
        if let Some(name) = &self.positive {
            let field = record.require(&[name])?;
            positives = texts_of(field.clone())?;
            positives.first().ok_or_else(|| field.invalid("a text, or a list of one or more"))?;
        }
        // A JSON record may have negatives, or a score, that the first one lacked.
        let is_open = self.positive.is_some() && !columns.ignores_labels;
        let is_known = |name: &str| {
            self.negatives.iter().chain(&self.positive).chain([&self.anchor]).any(|it| it == name)
        };
        let more = record.names().filter(|name| {
            is_open && columns.text_b_neg.is_none() && is_negative(name) && !is_known(name)
        });
        let more = Vec::from_iter(more.map(str::to_owned));
        if is_open
            && self.negatives.is_empty()
            && self.score.is_none()
            && let Some(score) = record.filled(&SCORES)?
        {
            return Err(
                score.invalid("absent, as it is in the first record, or give every record a score")
            );
        }
        for name in self.negatives.iter().chain(&more) {
            negatives
                .extend(record.filled(&[name])?.map(texts_of).transpose()?.into_iter().flatten());
        }
        let score = self.score.as_ref().map(|name| {
            let field = record.require(&[name])?;
            let number = field.text().ok().and_then(|text| parse_number(&text));
            let number = number.filter(|&number| (number as f32).is_finite());
            let flag = || field.flag().ok().map(f64::from);
            number.or_else(flag).ok_or_else(|| field.invalid("a score of the texts' similarity, or if it is something else, pass over it with --no-labels"))
        });
        let (id, score) = (record.id(&columns.id)?, score.transpose()?);
        Ok(TextGroup { id, anchor, positives, negatives, score, line: record.line(), index: 0 })
    }
}

/// Whether a field's name shows that it holds no text of a group.
fn is_other(name: &str) -> bool {
    name.is_empty() || ["_id", "_ids", "_score", "_scores"].iter().any(|end| name.ends_with(end))
}

fn is_negative(name: &str) -> bool {
    !is_other(name) && NEGATIVES.iter().any(|start| name.starts_with(start))
}

/// A field's text, or those in its list.
fn texts_of(field: FieldValue<'_>) -> Result<Vec<String>> {
    // A text may itself begin with a bracket, so a cell is a list only if it is one of texts.
    let mut storage = String::new();
    let list = field.clone().nested(&mut storage, "").ok();
    let list =
        list.filter(|list| list.list().is_ok_and(|mut items| items.all(|it| it.is_string())));
    list.unwrap_or(field).one_or_many()?.map(|item| filled(&item)).collect()
}

fn filled(field: &FieldValue<'_>) -> Result<String> {
    Some(field.text()?)
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| field.invalid("a text"))
}

//! Texts and pairs with their labels, for classifying and matching.

use std::fmt;

use crate::columns::Columns;
use crate::detect::{detect_format, opens_json, plain_header};
use crate::error::Result;
use crate::header::{HEADER_LOOKAHEAD, KeyColumn};
use crate::headerless::Sample;
use crate::input::Input;
use crate::lines::Lines;
use crate::record::{Record, canonical_name};
use crate::records::{Item, Records};
use crate::table::Table;
use crate::text::TextFormat;

// In each list, the first that a record has is taken.
const PAIRS: [[&str; 2]; 11] = [
    ["text_a", "text_b"],
    ["text", "text_b"],
    ["text", "text_pair"],
    ["text1", "text2"],
    ["sentence1", "sentence2"],
    ["question1", "question2"],
    ["premise", "hypothesis"],
    ["#1_string", "#2_string"],
    ["question", "sentence"],
    ["query", "passage"],
    ["query", "positive"],
];
const SINGLES: [&str; 3] = ["text", "text_a", "sentence"];
const NEGATIVES: [&str; 2] = ["text_b_neg", "negative"];
const LABELS: [&str; 6] = ["label", "gold_label", "is_duplicate", "quality", "score", "labels"];
pub(crate) const IDS: [&str; 4] = ["id", "idx", "index", "qid"];

/// One text or a pair, with whatever else its record has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelledText {
    /// The record's own id.
    pub id: Option<String>,
    /// The text, or the first of the pair.
    pub text: String,
    /// The second text of a pair.
    pub text_b: Option<String>,
    /// A worse second text.
    pub text_b_neg: Option<String>,
    /// A class or a score, as it is spelled.
    pub label: Option<String>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
}

impl Item for LabelledText {
    fn with_index(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

/// A stream of [`LabelledText`]s, which ends after its first error.
pub struct LabelledRecords(Records<LabelledText>);

impl LabelledRecords {
    /// Opens a table with or without a header, JSON Lines, a JSON list, or a text on each line.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let is_typed = input.is_typed();
        let mut lines = Lines::open(input)?;
        let chosen = Vec::from_iter(columns.names().map(canonical_name));
        let known = SINGLES.into_iter().chain(PAIRS.map(|[first, _]| first));
        let names = Vec::from_iter(chosen.iter().map(String::as_str).chain(known));
        let key = KeyColumn {
            names: &names,
            needed: "`text` (or `text_a` and `text_b`) and `label`, or the chosen columns",
        };
        let convert = |columns: Columns| move |record: &Record<'_>| from_fields(record, &columns);

        let format = lines.format(columns.format);
        if chosen.is_empty() && !is_typed && lacks_header(&mut lines, format, key, columns.header)?
        {
            let is_table = format.is_some() || columns.text.is_some();
            if let Some(sample) = Sample::take(&mut lines, Sample::separators(is_table))? {
                let columns = sample.complete(columns.clone(), &mut lines)?;
                if columns.header == Some(true) {
                    lines.next_heading()?;
                }
                return Ok(Self(Records::of_table(
                    Table::under(sample.header(), lines),
                    convert(columns),
                )));
            }
        }
        let format = match (format, columns.header) {
            (None | Some(TextFormat::Table), Some(false)) if chosen.is_empty() => TextFormat::Lines,
            (Some(format), _) => format,
            (None, Some(true)) => TextFormat::Table,
            (None, _) => detect_format(&mut lines, key, is_typed)?,
        };
        Records::open(lines, format, key, convert(columns.clone())).map(Self)
    }
}

impl Iterator for LabelledRecords {
    type Item = Result<LabelledText>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for LabelledRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LabelledRecords").finish_non_exhaustive()
    }
}

/// A finite number, also with a decimal comma.
pub fn parse_number(text: &str) -> Option<f64> {
    text.trim().replacen(',', ".", 1).parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether this may be a table, but has no header that `key` finds.
pub(crate) fn lacks_header(
    lines: &mut Lines,
    format: Option<TextFormat>,
    key: KeyColumn<'_>,
    header: Option<bool>,
) -> Result<bool> {
    let is_json = lines.peek_filled()?.is_some_and(|line| opens_json(&line.text));
    if format.map_or(is_json, |format| format != TextFormat::Table) {
        return Ok(false);
    }
    let mut opening = lines.peek(1 + HEADER_LOOKAHEAD)?.enumerate();
    let has_header = opening.any(|(index, line)| {
        plain_header(key, &line.text).is_some()
            || index == 0 && format.is_some() && !key.headers(&line.text).is_empty()
    });
    Ok(header == Some(false) || !has_header)
}

fn from_fields(record: &Record<'_>, columns: &Columns) -> Result<LabelledText> {
    let chosen = |choice: &Option<String>| choice.as_ref().map(|choice| record.chosen(choice));
    let known = |names: &[&str]| record.first_of(names).map(str::to_owned);
    let pair = PAIRS
        .iter()
        .find(|pair| columns.text.is_none() && pair.iter().all(|name| record.has(name)));
    let text = match chosen(&columns.text).or(pair.map(|pair| pair[0].to_owned())) {
        Some(name) => record.require(&[&name])?,
        None => record.require(&SINGLES)?,
    };
    // A field that was chosen must be there. Any other may be null, or an empty cell.
    let optional = |choice: &Option<String>, usual: Option<String>| match chosen(choice) {
        Some(name) => record.require(&[&name]).and_then(|_| record.get(&[&name])),
        None => usual.map_or(Ok(None), |name| record.get(&[&name])),
    };
    let text_b = optional(&columns.text_b, pair.map(|pair| pair[1].to_owned()))?;
    let (text_b_neg, label) = match columns.ignores_labels {
        true => (None, None),
        false => (
            optional(&columns.text_b_neg, known(&NEGATIVES))?,
            optional(&columns.label, known(&LABELS))?.filter(|label| !label.is_empty_cell()),
        ),
    };
    Ok(LabelledText {
        id: record.optional_name(record.first_of(&IDS).as_slice())?,
        text: text.text()?,
        text_b: text_b.map(|value| value.text()).transpose()?,
        text_b_neg: text_b_neg.map(|value| value.text()).transpose()?,
        label: label.map(|value| value.text()).transpose()?.map(|label| label.trim().to_owned()),
        line: record.line(),
        index: 0,
    })
}

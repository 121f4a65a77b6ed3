//! Words with their tags: CoNLL, PaddlePALM's lists in a table, or lists in JSON.

use std::fmt;
use std::ops::Range;

use crate::columns::Columns;
use crate::conll::{Conll, is_conll};
use crate::detect::detect_format;
use crate::error::{Problem, Result};
use crate::header::KeyColumn;
use crate::input::Input;
use crate::labelled::IDS;
use crate::lines::Lines;
use crate::record::{Record, canonical_name};
use crate::records::{Item, Records};
use crate::text::TextFormat;
use crate::value::Value;

const WORDS: [&str; 5] = ["tokens", "words", "text_a", "text", "sentence"];
const TAGS: [&str; 5] = ["ner_tags", "tags", "label", "labels", "ner"];
/// What PaddlePALM puts between the items of a cell.
pub(crate) const ITEM_SEPARATOR: char = '\u{2}';

/// A text, perhaps cut into words, which perhaps have tags.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaggedText {
    /// The record's own id.
    pub id: Option<String>,
    /// The text. Words that came as a list are joined by spaces.
    pub text: String,
    /// The bytes of each word, if the record came in words.
    pub words: Option<Vec<Range<usize>>>,
    /// The record's own text and each word's bytes in that, if it has a text which the words spell.
    #[doc(hidden)]
    pub original: Option<(String, Vec<Range<usize>>)>,
    /// Each word's tag, and the line that it is on.
    pub tags: Option<Vec<(String, usize)>>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
    /// Its place among the file's records, from 0. Skipped ones count.
    pub index: usize,
}

impl Item for TaggedText {
    fn with_index(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

impl TaggedText {
    /// A text of these words, with no tags.
    #[doc(hidden)]
    pub fn from_words(words: &[impl AsRef<str>]) -> Self {
        let (mut text, mut ranges) = (String::new(), Vec::new());
        for word in words.iter().map(AsRef::as_ref) {
            text.extend((!ranges.is_empty()).then_some(' '));
            ranges.push(text.len()..text.len() + word.len());
            text.push_str(word);
        }
        Self { id: None, text, words: Some(ranges), original: None, tags: None, line: 1, index: 0 }
    }
}

/// A stream of [`TaggedText`]s, which ends after its first error.
pub struct TaggedRecords(Records<TaggedText>);

impl TaggedRecords {
    /// Opens CoNLL, a table, JSON, or a text on each line. Of `columns`, the text and the label count.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let is_typed = input.is_typed();
        let mut lines = Lines::open(input)?;
        let chosen = Vec::from_iter(columns.names().map(canonical_name));
        let names = Vec::from_iter(chosen.iter().map(String::as_str).chain(WORDS));
        let key =
            KeyColumn { names: &names, needed: "`text_a` and `label`, or the chosen columns" };

        let named =
            lines.format(lines.extension().starts_with("conll").then_some(TextFormat::Conll));
        let format = match columns.format.and(lines.format(columns.format)) {
            Some(format) => format,
            None if !is_typed && chosen.is_empty() && is_conll(&mut lines, named, key)? => {
                TextFormat::Conll
            }
            None => named.map_or_else(|| detect_format(&mut lines, key, is_typed), Ok)?,
        };
        let columns = columns.clone();
        if format == TextFormat::Conll {
            let (skipped, mut reader) = (lines.skipped().clone(), Conll::new(lines, &columns)?);
            return Ok(Self(Records::new(skipped, move || reader.sentence())));
        }
        Records::open(lines, format, key, move |record| from_fields(record, &columns)).map(Self)
    }
}

impl Iterator for TaggedRecords {
    type Item = Result<TaggedText>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for TaggedRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaggedRecords").finish_non_exhaustive()
    }
}

fn from_fields(record: &Record<'_>, columns: &Columns) -> Result<TaggedText> {
    let field = |choice: &Option<String>, usual: &[&str]| {
        choice
            .as_ref()
            .map(|choice| record.chosen(choice))
            .or(record.first_of(usual).map(str::to_owned))
    };
    let words = record.require(&[field(&columns.text, &WORDS).as_deref().unwrap_or("text")])?;
    let tags = match field(&columns.label, &TAGS).filter(|_| !columns.ignores_labels) {
        Some(name) => record.require(&[&name]).and_then(|_| record.filled(&[&name]))?,
        None => None,
    };
    let (id, line) = (record.optional_name(record.first_of(&IDS).as_slice())?, record.line());
    let mut storage = [String::new(), String::new()];
    let [for_words, for_tags] = &mut storage;
    let (words, tags) =
        (as_list(words, for_words)?, tags.map(|tags| as_list(tags, for_tags)).transpose()?);
    if tags.is_none() && !words.is_list() && !words.text()?.contains(ITEM_SEPARATOR) {
        return Ok(TaggedText {
            id,
            text: words.text()?,
            words: None,
            original: None,
            tags: None,
            line,
            index: 0,
        });
    }
    // Beside a list, `text` may well be something else, which is then of no use.
    let whole = match words.is_list() {
        true => record.optional_text(record.first_of(&WORDS[2..]).as_slice()).unwrap_or(None),
        false => Some(words.text()?),
    };
    let (words, tags) = (items(&words)?, tags.as_ref().map(items).transpose()?);
    if let Some(tags) = tags.as_ref().filter(|tags| tags.len() != words.len()) {
        return Err(record
            .place()
            .error(Problem::TagCount { words: words.len(), tags: tags.len() }));
    }
    let tags = tags.map(|tags| tags.iter().map(|tag| (tag.trim().to_owned(), line)).collect());
    let original = whole.and_then(|text| find_words(&text, &words).map(|ranges| (text, ranges)));
    Ok(TaggedText { id, original, tags, line, ..TaggedText::from_words(&words) })
}

/// The bytes of each word, if `text` is these words and white space.
fn find_words(text: &str, words: &[String]) -> Option<Vec<Range<usize>>> {
    let mut rest = text;
    let find = |word: &String| {
        rest = rest.trim_start().strip_prefix(word.trim())?;
        let end = text.len() - rest.len();
        Some(end - word.trim().len()..end)
    };
    let ranges = words.iter().map(find).collect::<Option<_>>()?;
    rest.trim().is_empty().then_some(ranges)
}

/// Reads a cell such as `['to', 'Oslo']` as that list. A text may start with a bracket too.
fn as_list<'a>(value: Value<'a>, storage: &'a mut String) -> Result<Value<'a>> {
    let text = if value.is_list() { String::new() } else { value.text()? };
    let first_item = text.trim().strip_prefix('[').filter(|_| text.trim().ends_with(']'));
    match first_item.is_some_and(|rest| {
        rest.trim_start().starts_with(|c: char| "'\"]".contains(c) || c.is_ascii_digit())
    }) {
        true => value.nested(storage, "a whole list, or items with spaces between them"),
        false => Ok(value),
    }
}

/// A list, or a string with U+0002 or else spaces between its items.
fn items(value: &Value<'_>) -> Result<Vec<String>> {
    if value.is_list() {
        return value.list()?.map(|item| item.text()).collect();
    }
    let text = value.text()?;
    Ok(match text.contains(ITEM_SEPARATOR) {
        true => text.split(ITEM_SEPARATOR).map(str::to_owned).collect(),
        false => text.split_whitespace().map(str::to_owned).collect(),
    })
}

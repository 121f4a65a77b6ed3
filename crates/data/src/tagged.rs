//! Words with their tags: CoNLL, PaddlePALM's lists in a table, or lists in JSON.

use std::fmt;
use std::ops::Range;

use crate::columns::Columns;
use crate::detect::{detect_format, format_of_extension};
use crate::error::{Place, Problem, Result};
use crate::header::KeyColumn;
use crate::input::Input;
use crate::labelled::{IDS, lacks_header};
use crate::lines::Lines;
use crate::record::{Record, Value, canonical_name};
use crate::records::Records;
use crate::text::TextFormat;

const WORDS: [&str; 5] = ["tokens", "words", "text_a", "text", "sentence"];
const TAGS: [&str; 5] = ["ner_tags", "tags", "label", "labels", "ner"];
/// What PaddlePALM puts between the items of a cell.
const ITEM_SEPARATOR: char = '\u{2}';
const DOCUMENT_MARK: &str = "-DOCSTART-";
const SAMPLE_LINES: usize = 50;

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
    /// Each word's tag, and the line that it is on.
    pub tags: Option<Vec<(String, usize)>>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
}

impl TaggedText {
    /// A text of these words, with no tags.
    pub fn from_words(words: &[impl AsRef<str>]) -> Self {
        let (mut text, mut ranges) = (String::new(), Vec::new());
        for word in words.iter().map(AsRef::as_ref) {
            text.extend((!ranges.is_empty()).then_some(' '));
            ranges.push(text.len()..text.len() + word.len());
            text.push_str(word);
        }
        Self { id: None, text, words: Some(ranges), tags: None, line: 1 }
    }
}

/// A stream of [`TaggedText`]s, which ends after its first error.
pub struct TaggedRecords(Box<dyn Iterator<Item = Result<TaggedText>> + Send>);

impl TaggedRecords {
    /// Opens CoNLL, a table, JSON, or a text on each line. Of `columns`, the text and the label count.
    pub fn open(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let (extension, is_typed) = (input.extension(), input.is_typed());
        let mut lines = Lines::open(input)?;
        let chosen = Vec::from_iter(columns.names().map(canonical_name));
        let names = Vec::from_iter(chosen.iter().map(String::as_str).chain(WORDS));
        let key =
            KeyColumn { names: &names, needed: "`text_a` and `label`, or the chosen columns" };

        let named = if extension.starts_with("conll") {
            Some(TextFormat::Conll)
        } else {
            format_of_extension(&extension)
        };
        let format = match columns.format {
            Some(format) => format,
            None if !is_typed && chosen.is_empty() && is_conll(&mut lines, named, key)? => {
                TextFormat::Conll
            }
            None => named.map_or_else(|| detect_format(&mut lines, key, is_typed), Ok)?,
        };
        let columns = columns.clone();
        if format == TextFormat::Conll {
            let mut reader = Some(Conll::new(lines, &columns)?);
            return Ok(Self(Box::new(std::iter::from_fn(move || {
                let sentence = reader.as_mut()?.sentence();
                reader.take_if(|_| sentence.is_err());
                sentence.transpose()
            }))));
        }
        let convert =
            Box::new(move |record: &Record<'_>, line| from_fields(record, line, &columns));
        Ok(Self(Box::new(Records::open(lines, (format, &extension), key, convert)?)))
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

fn from_fields(record: &Record<'_>, line: usize, columns: &Columns) -> Result<TaggedText> {
    let field = |choice: &Option<String>, usual: &[&str]| {
        choice
            .as_ref()
            .map(|choice| record.chosen(choice))
            .or(record.first_of(usual).map(str::to_owned))
    };
    let words = record.require(&[field(&columns.text, &WORDS).as_deref().unwrap_or("text")])?;
    let tags = match field(&columns.label, &TAGS) {
        Some(name) => record.require(&[&name]).and_then(|_| record.filled(&[&name]))?,
        None => None,
    };
    let id = record.optional_text(record.first_of(&IDS).as_slice())?;
    if tags.is_none() && !words.is_list() && !words.text()?.contains(ITEM_SEPARATOR) {
        return Ok(TaggedText { id, text: words.text()?, words: None, tags: None, line });
    }
    let (words, tags) = (items(&words)?, tags.as_ref().map(items).transpose()?);
    if let Some(tags) = tags.as_ref().filter(|tags| tags.len() != words.len()) {
        return Err(record
            .place()
            .error(Problem::TagCount { words: words.len(), tags: tags.len() }));
    }
    let tags = tags.map(|tags| tags.iter().map(|tag| (tag.trim().to_owned(), line)).collect());
    Ok(TaggedText { id, tags, line, ..TaggedText::from_words(&words) })
}

/// A list, or a string with U+0002 or else spaces between its items.
fn items(value: &Value<'_>) -> Result<Vec<String>> {
    if value.is_list() {
        return value.list()?.iter().map(Value::text).collect();
    }
    let text = value.text()?;
    Ok(match text.contains(ITEM_SEPARATOR) {
        true => text.split(ITEM_SEPARATOR).map(str::to_owned).collect(),
        false => text.split_whitespace().map(str::to_owned).collect(),
    })
}

fn fields(line: &str) -> Vec<&str> {
    match line.contains('\t') {
        true => line.trim_end().split('\t').collect(),
        false => line.split(' ').filter(|field| !field.is_empty()).collect(),
    }
}

/// A hash with a tag after it is a word.
fn is_comment(line: &str) -> bool {
    line.starts_with(DOCUMENT_MARK)
        || line.starts_with("# ") && !line.contains('\t') && !ends_in_tag(line)
}

fn ends_in_tag(line: &str) -> bool {
    let is_tag =
        |tag: &str| tag == "O" || matches!(tag.as_bytes(), [b'A'..=b'Z', b'-' | b'_', _, ..]);
    matches!(fields(line)[..], [_, .., last] if is_tag(last))
}

fn is_conll(lines: &mut Lines, named: Option<TextFormat>, key: KeyColumn<'_>) -> Result<bool> {
    if !lacks_header(lines, named, key, None)? {
        return Ok(false);
    }
    let sample = Vec::from_iter(
        lines.peek(SAMPLE_LINES)?.filter(|line| !line.is_blank() && !is_comment(&line.text)),
    );
    let is_row = |line: &str| {
        !line.contains(ITEM_SEPARATOR)
            && (ends_in_tag(line) || line.contains('\t') && !line.contains(' '))
    };
    Ok(2 * sample.iter().filter(|line| is_row(&line.text)).count() > sample.len())
}

struct Conll {
    lines: Lines,
    word_column: usize,
    /// The last, unless it is chosen.
    tag_column: Option<usize>,
    /// That of the first word's line.
    width: Option<usize>,
}

impl Conll {
    fn new(lines: Lines, columns: &Columns) -> Result<Self> {
        let number = |choice: &String| {
            let column =
                choice.trim().parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let problem = Problem::InvalidField {
                field: "the chosen column".into(),
                found: format!("`{choice}`"),
                expected: "a number from 1, since CoNLL has no header",
            };
            column.ok_or_else(|| Place::file(lines.name()).error(problem))
        };
        let [word_column, tag_column] =
            [&columns.text, &columns.label].map(|choice| choice.as_ref().map(number).transpose());
        Ok(Self {
            word_column: word_column?.unwrap_or(0),
            tag_column: tag_column?,
            width: None,
            lines,
        })
    }

    fn sentence(&mut self) -> Result<Option<TaggedText>> {
        let (mut words, mut tags, mut first_line) = (Vec::new(), Vec::new(), None);
        while let Some(line) = self.lines.next()? {
            if line.is_blank() && !words.is_empty() {
                break;
            } else if line.is_blank() || is_comment(&line.text) {
                continue;
            }
            let fields = fields(&line.text);
            let needed = 1 + self.word_column.max(self.tag_column.unwrap_or(0));
            let width = *self.width.get_or_insert(fields.len().max(needed));
            if fields.len() != width {
                return Err(self.lines.place(line.number).error(Problem::Ambiguous {
                    cause: format!("the line has {} columns, where {width} are expected", fields.len()),
                    remedy: "give each line a word and its tag, with a tab between them if the word holds a space",
                }));
            }
            first_line.get_or_insert(line.number);
            words.push(fields[self.word_column].to_owned());
            let tag = self.tag_column.or((width - 1 != self.word_column).then_some(width - 1));
            tags.extend(tag.map(|column| (fields[column].trim().to_owned(), line.number)));
        }
        let tags = (!tags.is_empty()).then_some(tags);
        Ok(first_line.map(|line| TaggedText { tags, line, ..TaggedText::from_words(&words) }))
    }
}

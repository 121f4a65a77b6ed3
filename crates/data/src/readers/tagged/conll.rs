//! CoNLL: a word and its tag on each line, and a blank line after each sentence.

use super::text::{ITEM_SEPARATOR, TaggedText};
use crate::error::{Place, Problem, Result};
use crate::excerpt::excerpt;
use crate::limits::{COLUMNS, RECORD_BYTES};
use crate::lines::{Line, Lines};
use crate::readers::columns::Columns;
use crate::records::format::{TextFormat, lacks_header};
use crate::records::header::KeyColumn;
use crate::records::record::column_index;

const DOCUMENT_MARK: &str = "-DOCSTART-";
const SAMPLE_LINES: usize = 50;

fn fields(line: &str) -> Vec<&str> {
    match line.contains('\t') {
        true => line.trim_end().splitn(COLUMNS.most, '\t').collect(),
        false => line.split(' ').filter(|field| !field.is_empty()).take(COLUMNS.most).collect(),
    }
}

/// The coming lines that can only be words, and so show the file's columns.
fn sample(lines: &mut Lines) -> Result<Vec<&str>> {
    let texts = lines.peek(SAMPLE_LINES)?.filter(|line| !line.is_blank()).map(|line| &*line.text);
    Ok(texts.filter(|line| !line.starts_with(DOCUMENT_MARK) && !line.starts_with("# ")).collect())
}

/// A hash is a word if its line has the file's `width`, unless it opens a sentence and reads as a comment does.
fn is_comment(line: &str, width: usize, opens_sentence: bool) -> bool {
    let is_prose = || {
        line.contains('=')
            || line[2..].bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b' '))
    };
    line.starts_with(DOCUMENT_MARK)
        || line.starts_with("# ") && (fields(line).len() != width || opens_sentence && is_prose())
}

fn ends_in_tag(line: &str) -> bool {
    let is_tag =
        |tag: &str| tag == "O" || matches!(tag.as_bytes(), [b'A'..=b'Z', b'-' | b'_', _, ..]);
    matches!(fields(line)[..], [_, .., last] if is_tag(last))
}

pub(super) fn is_conll(
    lines: &mut Lines,
    named: Option<TextFormat>,
    key: &KeyColumn,
) -> Result<bool> {
    if !lacks_header(lines, named, key, None)? {
        return Ok(false);
    }
    let sample = sample(lines)?;
    let is_row = |line: &str| {
        !line.contains(ITEM_SEPARATOR)
            && (ends_in_tag(line) || line.contains('\t') && !line.contains(' '))
    };
    Ok(2 * sample.iter().filter(|line| is_row(line)).count() > sample.len())
}

pub(super) struct Conll {
    lines: Lines,
    word_column: usize,
    /// The chosen column of tags. By default they are in the last.
    tag_column: Option<usize>,
    /// The number of columns that most of the first lines have.
    width: usize,
    ignores_tags: bool,
}

impl Conll {
    pub(super) fn new(mut lines: Lines, columns: &Columns) -> Result<Self> {
        let number = |choice: &String| {
            let problem = Problem::InvalidField {
                field: "the chosen column".into(),
                found: format!("`{}`", excerpt(choice)),
                expected: "a number from 1, since CoNLL has no header",
            };
            column_index(choice).ok_or_else(|| Place::file(lines.name()).error(problem))
        };
        let [word_column, tag_column] =
            [&columns.text, &columns.label].map(|choice| choice.as_ref().map(number).transpose());
        let (word_column, tag_column) = (word_column?.unwrap_or(0), tag_column?);
        lines.peek_non_blank()?;
        let widths = Vec::from_iter(sample(&mut lines)?.iter().map(|line| fields(line).len()));
        // The commonest width wins, and the first of them in a tie.
        let usual = widths
            .iter()
            .rev()
            .max_by_key(|&width| widths.iter().filter(|&other| other == width).count());
        let width =
            usual.map_or(2, |&width| width).max(1 + word_column.max(tag_column.unwrap_or(0)));
        Ok(Self { lines, word_column, tag_column, width, ignores_tags: columns.ignores_labels })
    }

    pub(super) fn sentence(&mut self) -> Result<Option<TaggedText>> {
        let (mut words, mut tags, mut first_line, mut size) = (Vec::new(), Vec::new(), None, 0);
        // After a bad line the rest of its sentence is still taken, so that all of it can be skipped.
        let mut outcome = Ok(());
        while let Some(mut line) = self.lines.next()? {
            if line.is_blank() && first_line.is_some() {
                break;
            } else if line.is_blank()
                || line.fault.is_none() && is_comment(&line.text, self.width, first_line.is_none())
            {
                continue;
            }
            let start = *first_line.get_or_insert(line.number);
            size += line.text.len() + size_of::<Line>();
            RECORD_BYTES.check(size).map_err(|problem| self.lines.place(start).error(problem))?;
            outcome = outcome.and_then(|()| line.check()).and_then(|()| {
                let (word, tag) = self.word_and_tag(&line)?;
                words.push(word.to_owned());
                tags.extend(tag.map(|tag| (tag.trim().to_owned(), line.number)));
                Ok(())
            });
        }
        let tags = outcome.map(|()| (!tags.is_empty()).then_some(tags))?;
        Ok(first_line.map(|line| TaggedText { tags, line, ..TaggedText::from_words(&words) }))
    }

    fn word_and_tag<'a>(&self, line: &'a Line) -> Result<(&'a str, Option<&'a str>)> {
        let (fields, width) = (fields(&line.text), self.width);
        if fields.len() != width {
            let cause =
                format!("the line has {} columns, where {width} are expected", fields.len());
            let remedy = "give each line a word and its tag, with a tab between them if the word holds a space";
            return Err(self.lines.place(line.number).ambiguous(cause, remedy).in_record());
        }
        let tag = self.tag_column.or((width - 1 != self.word_column).then_some(width - 1));
        Ok((
            fields[self.word_column],
            tag.filter(|_| !self.ignores_tags).map(|column| fields[column]),
        ))
    }
}

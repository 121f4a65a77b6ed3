//! Reads a file in any format as a stream of passages.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use diptych_data::{
    Columns, DocumentRecord, DocumentRecords, Input, Problem, ReadOptions, Skipped,
};

use crate::cutting::{cut, shorten};
use crate::document::{Block, Document};
use crate::error::Error;
use crate::format::{Format, extension};
use crate::formats::{html, markdown, text};
use crate::passage::{Passage, Record};
use crate::plain::Plain;

/// With a question, a passage of this many words usually fits in one window of a reader.
pub const DEFAULT_PASSAGE_WORDS: usize = 200;
/// The most that [`ReadSettings::passage_words`] may be.
pub const MAX_PASSAGE_WORDS: usize = 100_000;

/// How files are decoded and cut.
#[derive(Clone, Debug)]
pub struct ReadSettings {
    /// The encoding, and whether bad records are skipped.
    pub reading: ReadOptions,
    /// The text and the id of records.
    pub columns: Columns,
    /// The field of a record's title, if it is not `title`.
    pub title_column: Option<String>,
    /// The most words of a passage. A character of a script without spaces counts as half a word.
    pub passage_words: usize,
}

impl Default for ReadSettings {
    fn default() -> Self {
        Self {
            reading: ReadOptions::new(),
            columns: Columns::new(),
            title_column: None,
            passage_words: DEFAULT_PASSAGE_WORDS,
        }
    }
}

impl ReadSettings {
    /// Refuses settings with which no file could be read.
    pub fn check(&self) -> Result<(), Error> {
        match self.passage_words {
            1..=MAX_PASSAGE_WORDS => Ok(()),
            words => Err(Error::PassageWords { words, most: MAX_PASSAGE_WORDS }),
        }
    }
}

/// The passages of one file, in its order. The stream ends after its first error.
pub struct Passages {
    stream: Box<dyn Iterator<Item = Result<Passage, Error>> + Send>,
    skipped: Skipped,
}

impl Passages {
    /// How many records have been skipped as invalid so far.
    pub fn skipped(&self) -> usize {
        self.skipped.count()
    }
}

impl Iterator for Passages {
    type Item = Result<Passage, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.stream.next()
    }
}

impl fmt::Debug for Passages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Passages").finish_non_exhaustive()
    }
}

/// Reads the file at `path`. Records are streamed, and any other file is read whole.
pub fn read_passages(
    path: &Path,
    format: Format,
    settings: &ReadSettings,
) -> Result<Passages, Error> {
    settings.check()?;
    // To `Input`, the path `-` is standard input.
    let input = Input::new(if path == Path::new("-") { Path::new("./-") } else { path });
    let input = input.options(&settings.reading);
    let (skipped, words) = (input.skipped(), settings.passage_words);
    let read = |input: Input| input.read_to_string().map_err(|error| opening_error(path, error));
    let (document, blocks) = match format {
        Format::Text => {
            let source = read(input)?;
            let is_asciidoc = matches!(extension(path).as_str(), "adoc" | "asciidoc");
            let blocks = if is_asciidoc { text::asciidoc_blocks } else { text::blocks }(&source);
            (Document::verbatim(source), blocks)
        }
        Format::Markdown => Document::extract(read(input)?, markdown::read),
        Format::Html => Document::extract(read(input)?, html::read),
        Format::Records => {
            let (columns, title) = (&settings.columns, settings.title_column.as_deref());
            let records = DocumentRecords::open(input, columns, title)
                .map_err(|error| opening_error(path, error))?;
            let path = path.to_owned();
            let stream = records.enumerate().flat_map(move |(index, record)| {
                let (passages, error) = match record {
                    Ok(record) => (Some(record_passages(record, words)), None),
                    Err(error) if index == 0 => (None, Some(opening_error(&path, error))),
                    Err(error) => (None, Some(error.into())),
                };
                passages.into_iter().flatten().map(Ok).chain(error.map(Err))
            });
            return Ok(Passages { stream: Box::new(stream), skipped });
        }
    };
    Ok(Passages { stream: Box::new(passages(document, &blocks, words).map(Ok)), skipped })
}

fn passages(
    mut document: Document,
    blocks: &[Block],
    words: usize,
) -> impl ExactSizeIterator<Item = Passage> + use<> {
    cut(document.text(), blocks, words).into_iter().map(move |cut| Passage {
        text: document.text()[cut.range.clone()].to_owned(),
        headings: Vec::from_iter(cut.headings.iter().map(|heading| heading.to_string())),
        map: document.map(cut.range),
        record: None,
    })
}

fn record_passages(record: DocumentRecord, words: usize) -> impl Iterator<Item = Passage> {
    let DocumentRecord { id, title, text, fields, line, index } = record;
    let blocks = text::record_blocks(&text, words);
    let passages = passages(Document::verbatim(text), &blocks, words);
    let whole_title = Plain::new(title.as_deref().unwrap_or_default());
    let (mut title_parts, mut rest) = (Vec::new(), whole_title.text());
    while !rest.is_empty() {
        let (part, after) = shorten(rest);
        title_parts.push(part);
        rest = after;
    }
    let title = title_parts.first().cloned();
    // A title has no place in the text field, so what no passage carries of it heads a passage without text.
    let uncarried = title_parts.into_iter().skip(passages.len().min(1)).map(|part| Passage {
        text: String::new(),
        headings: vec![part],
        map: Vec::new(),
        record: None,
    });
    let headings = Vec::from_iter(title.clone());
    let record = Record { index, line, id, title, fields };
    (passages.map(move |passage| Passage { headings: headings.clone(), ..passage }))
        .chain(uncarried)
        .map(move |passage| Passage { record: Some(record.clone()), ..passage })
}

/// The error for a file that fails before its first passage, which may well be no document at all.
fn opening_error(path: &Path, error: diptych_data::Error) -> Error {
    let binary = |kind| Error::Binary { path: path.into(), kind };
    match error.problem() {
        Problem::UnsupportedFile { kind, .. } => binary(kind),
        _ if is_binary(path) => binary("a binary file, and not text"),
        Problem::MissingField { field, .. } | Problem::MissingColumn { column: field, .. }
            if field == "text" =>
        {
            Error::NoText(error)
        }
        _ => error.into(),
    }
}

/// Whether the file has a zero byte near its start, and is not gzip, Parquet or UTF-16, which have them too.
fn is_binary(path: &Path) -> bool {
    let mut start = Vec::new();
    let marks: [&[u8]; 4] = [b"\x1F\x8B", b"PAR1", b"\xFF\xFE", b"\xFE\xFF"];
    File::open(path).and_then(|file| file.take(8 << 10).read_to_end(&mut start)).is_ok()
        && !marks.iter().any(|mark| start.starts_with(mark))
        && start.contains(&0)
}

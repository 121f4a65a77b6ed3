//! The third layer: numbered lines of text.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::path::Path;

use crate::error::{Error, Place, Problem, Result};
use crate::limits::{DOCUMENT_BYTES, RECORD_BYTES};
use crate::skipped::Skipped;
use crate::text::TextStream;

/// A line without its end.
pub(crate) struct Line {
    pub(crate) number: usize,
    pub(crate) text: String,
    /// Why the line could not be decoded. Unless records may be skipped, that fails the read at once.
    pub(crate) fault: Option<Error>,
}

impl Line {
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// Fails the record that holds this line, if the line is invalid.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), |fault| Err(fault.in_record()))
    }
}

/// The lines of an input, ended by LF, CRLF or CR, with a view of those to come.
pub(crate) struct Lines {
    pub(crate) stream: TextStream,
    /// The file's extension in lower case, looking past `.gz`. A Parquet file's is `jsonl`.
    pub(crate) extension: String,
    pub(crate) skipped: Skipped,
    ahead: VecDeque<Line>,
    ahead_bytes: usize,
    lines_read: usize,
    /// Whether reading or peeking has reached the end.
    pub(crate) has_ended: bool,
    after_carriage_return: bool,
    /// Whether this may be one JSON document, whose lines can hold many records. The first byte that
    /// is not a space tells.
    may_be_document: Option<bool>,
}

impl Lines {
    pub(crate) fn new(stream: TextStream, skipped: Skipped) -> Self {
        let name = stream.bytes.name.to_lowercase();
        let extension = Path::new(name.strip_suffix(".gz").unwrap_or(&name)).extension();
        let extension = extension.unwrap_or_default().to_string_lossy();
        let extension = if stream.bytes.is_parquet { "jsonl".into() } else { extension.into() };
        let mut lines = Self {
            stream,
            extension,
            skipped,
            ahead: VecDeque::new(),
            ahead_bytes: 0,
            lines_read: 0,
            has_ended: false,
            after_carriage_return: false,
            may_be_document: None,
        };
        lines.may_be_document = lines.is_named_json_lines().then_some(false);
        lines
    }

    pub(crate) fn name(&self) -> &str {
        &self.stream.bytes.name
    }

    pub(crate) fn is_named_json_lines(&self) -> bool {
        ["jsonl", "ndjson"].contains(&&*self.extension)
    }

    pub(crate) fn place(&self, line: usize) -> Place {
        Place::line(self.name(), line)
    }

    pub(crate) fn next(&mut self) -> Result<Option<Line>> {
        let Some(line) = self.ahead.pop_front() else { return self.read_line() };
        self.ahead_bytes -= line.text.len();
        Ok(Some(line))
    }

    /// Makes a line that was taken the next one again.
    pub(crate) fn put_back(&mut self, line: Line) {
        self.ahead_bytes += line.text.len();
        self.ahead.push_front(line);
    }

    /// Skips blank lines, and shows the line after them.
    pub(crate) fn peek_non_blank(&mut self) -> Result<Option<&Line>> {
        if let Some(line) = self.next_non_blank()? {
            self.put_back(line);
        }
        Ok(self.ahead.front())
    }

    pub(crate) fn next_non_blank(&mut self) -> Result<Option<Line>> {
        loop {
            match self.next()? {
                Some(line) if line.is_blank() => {}
                line => return Ok(line),
            }
        }
    }

    /// The next line that is not blank, which is no record and so cannot be skipped if it is invalid.
    pub(crate) fn next_heading(&mut self) -> Result<Option<Line>> {
        let mut line = self.next_non_blank()?;
        line.as_mut().and_then(|line| line.fault.take()).map_or(Ok(line), Err)
    }

    /// Up to `count` of the coming lines, or fewer if they are very long.
    pub(crate) fn peek(&mut self, count: usize) -> Result<impl Iterator<Item = &Line>> {
        while self.ahead.len() < count && self.ahead_bytes < RECORD_BYTES.most {
            let Some(line) = self.read_line()? else { break };
            self.ahead_bytes += line.text.len();
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().take(count))
    }

    /// Adds all that is left to the `first` line of a document.
    pub(crate) fn rest(&mut self, first: Line) -> Result<String> {
        let mut text = first.fault.map_or(Ok(first.text), Err)?;
        while let Some(line) = self.next()? {
            text.push('\n');
            text.push_str(&line.fault.map_or(Ok(line.text), Err)?);
            self.check_document(text.len()).map_err(|problem| self.stream.bytes.error(problem))?;
        }
        Ok(text)
    }

    /// Once a document has a `length` that no record has, the file's size tells whether it will fit.
    fn check_document(&self, length: usize) -> std::result::Result<(), Problem> {
        let size = self.stream.bytes.size.filter(|_| length > RECORD_BYTES.most).unwrap_or(0);
        DOCUMENT_BYTES.check(length.max(size.try_into().unwrap_or(usize::MAX)))
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        let Some(bytes) = self.read_line_bytes()? else { return Ok(None) };
        self.lines_read += 1;
        match self.stream.decode(bytes, self.lines_read)? {
            (_, Some(fault)) if !self.skipped.is_allowed => Err(fault),
            (text, fault) => Ok(Some(Line { number: self.lines_read, text, fault })),
        }
    }

    fn read_line_bytes(&mut self) -> Result<Option<Vec<u8>>> {
        // In a document, the record limit is on the stretch from one quote to the next.
        let (mut line, mut stretch_start) = (Vec::new(), 0);
        while !self.has_ended {
            let block = match self.stream.bytes.reader.fill_buf() {
                Ok(block) => block,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(self.stream.bytes.read_error(error)),
            };
            self.has_ended = block.is_empty();
            if std::mem::take(&mut self.after_carriage_return) && block.starts_with(b"\n") {
                self.stream.bytes.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', block);
            let part = &block[..end.unwrap_or(block.len())];
            // A byte-order mark is not ASCII.
            let first = || part.iter().find(|byte| byte.is_ascii_graphic());
            self.may_be_document = self.may_be_document.or_else(|| Some(b"{[".contains(first()?)));
            if self.may_be_document == Some(true) && end.is_none() {
                stretch_start =
                    memchr::memrchr(b'"', part).map_or(stretch_start, |at| line.len() + at);
            }
            line.extend_from_slice(part);
            self.after_carriage_return = end.is_some_and(|end| block[end] == b'\r');
            let taken = part.len() + usize::from(end.is_some());
            self.stream.bytes.reader.consume(taken);
            let checked = RECORD_BYTES
                .check(line.len() - stretch_start)
                .and_then(|()| self.check_document(line.len()));
            checked.map_err(|problem| self.place(self.lines_read + 1).error(problem))?;
            if end.is_some() {
                return Ok(Some(line));
            }
        }
        Ok((!line.is_empty()).then_some(line))
    }
}

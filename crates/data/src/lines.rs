use std::collections::VecDeque;
use std::io::{self, BufRead};

use crate::error::{Place, Result};
use crate::input::{Input, TextStream};

/// A line without its end.
pub(crate) struct Line {
    pub(crate) number: usize,
    pub(crate) text: String,
}

impl Line {
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// The lines of an input, ended by LF, CRLF or CR, with a view of those to come.
pub(crate) struct Lines {
    stream: TextStream,
    ahead: VecDeque<Line>,
    lines_read: usize,
    after_carriage_return: bool,
}

impl Lines {
    pub(crate) fn open(input: Input) -> Result<Self> {
        let stream = input.open()?;
        Ok(Self { stream, ahead: VecDeque::new(), lines_read: 0, after_carriage_return: false })
    }

    pub(crate) fn name(&self) -> &str {
        &self.stream.name
    }

    pub(crate) fn place(&self, line: usize) -> Place {
        Place::line(self.name(), line)
    }

    pub(crate) fn next(&mut self) -> Result<Option<Line>> {
        self.ahead.pop_front().map_or_else(|| self.read_line(), |line| Ok(Some(line)))
    }

    /// Skips blank lines, and shows the line after them.
    pub(crate) fn peek_filled(&mut self) -> Result<Option<&Line>> {
        while self.peek(1)?.next().is_some_and(Line::is_blank) {
            self.ahead.pop_front();
        }
        Ok(self.ahead.front())
    }

    pub(crate) fn next_filled(&mut self) -> Result<Option<Line>> {
        self.peek_filled()?;
        Ok(self.ahead.pop_front())
    }

    /// Up to `count` of the coming lines.
    pub(crate) fn peek(&mut self, count: usize) -> Result<impl Iterator<Item = &Line>> {
        while self.ahead.len() < count {
            let Some(line) = self.read_line()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().take(count))
    }

    /// All that is left, with empty lines in place of those already taken, so that numbers hold.
    pub(crate) fn rest(&mut self) -> Result<String> {
        let mut text = "\n".repeat(self.lines_read - self.ahead.len());
        while let Some(line) = self.next()? {
            text.push_str(&line.text);
            text.push('\n');
        }
        Ok(text)
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        let bytes = self.read_line_bytes().map_err(|error| self.stream.read_error(error))?;
        let Some(bytes) = bytes else { return Ok(None) };
        self.lines_read += 1;
        let number = self.lines_read;
        Ok(Some(Line { number, text: self.stream.validate(bytes, number)? }))
    }

    fn read_line_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let block = match self.stream.bytes.fill_buf() {
                Ok([]) => return Ok((!line.is_empty()).then_some(line)),
                Ok(block) => block,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if std::mem::take(&mut self.after_carriage_return) && block[0] == b'\n' {
                self.stream.bytes.consume(1);
                continue;
            }
            let end = block.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let length = end.unwrap_or(block.len());
            line.extend_from_slice(&block[..length]);
            self.after_carriage_return = block.get(length) == Some(&b'\r');
            self.stream.bytes.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

//! The second layer: bytes decoded as text.

mod guess;
mod utf16;

use std::time::{Duration, Instant};

use self::utf16::Utf16;
use crate::bytes::ByteStream;
use crate::encoding::Encoding;
use crate::error::{Error, Place, Problem, Result};
use crate::limits::RECORD_BYTES;

/// How many bytes are read ahead to tell the encoding.
const LOOKAHEAD: usize = 1 << 20;
/// How long a pipe is given to deliver more, before it counts as paused.
const GRACE: Duration = Duration::from_millis(50);

/// How an input's bytes arrive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// They are all there, as in a file, or nobody waits for a result until they are.
    AtOnce,
    /// They come through a pipe, which may pause for any time.
    Piped,
    /// Someone types them, and expects an answer to each line.
    Typed,
}

impl Arrival {
    /// When to stop waiting for what is only read ahead.
    pub(crate) fn deadline(self) -> Option<Instant> {
        (self != Self::AtOnce).then(|| Instant::now() + GRACE)
    }
}

/// Bytes in which line ends are ASCII, and the encoding of the lines.
pub(crate) struct TextStream {
    pub(crate) bytes: ByteStream,
    pub(crate) arrival: Arrival,
    /// The encoding that the user named, which may be meant for another of a job's files.
    named: Option<Encoding>,
    /// A byte-order mark settles it, or else the first line that is not ASCII.
    encoding: Option<Encoding>,
    /// What `chardetng` guessed, whether or not that was trusted.
    guess: Option<Encoding>,
    utf16: Option<Utf16>,
}

impl TextStream {
    pub(crate) fn new(
        mut bytes: ByteStream,
        named: Option<Encoding>,
        arrival: Arrival,
    ) -> Result<Self> {
        let mut encoding = encoding_rs::Encoding::for_bom(&bytes.magic).map(|(it, _)| Encoding(it));
        if bytes.is_parquet {
            encoding = Some(Encoding::UTF_8);
        } else if encoding.is_none() && named.is_some_and(Encoding::is_utf16) {
            // The first line end of UTF-16 has a zero byte, so a pipe of it is not kept waiting.
            let is_enough = |held: &[u8]| held.len() >= LOOKAHEAD || held.contains(&0);
            let is_utf8 = arrival != Arrival::Typed && {
                let held = bytes.peek_until(None, is_enough)?;
                guess::is_utf8_not_utf16(&held[..held.len().min(LOOKAHEAD)])
            };
            encoding = if is_utf8 { Some(Encoding::UTF_8) } else { named };
        }
        let encoding = encoding.or(guess::unmarked_utf16(&bytes.magic));
        let utf16 = encoding.filter(|encoding| encoding.is_utf16()).map(|encoding| {
            let (utf16, source) = (Utf16::default(), bytes.take_reader());
            bytes.set_reader(utf16.to_utf8(source, encoding));
            utf16
        });
        let encoding = encoding.and(Some(Encoding::UTF_8));
        Ok(Self { bytes, arrival, named, encoding, guess: None, utf16 })
    }

    pub(crate) fn read_to_string(mut self) -> Result<String> {
        if self.bytes.is_parquet {
            return Err(self.bytes.error(Problem::UnsupportedFile { kind: "a Parquet file" }));
        }
        let bytes = self.bytes.read_up_to(RECORD_BYTES.most + 1)?;
        RECORD_BYTES.check(bytes.len()).map_err(|problem| self.bytes.error(problem))?;
        // A binary file is refused before a notice could claim an encoding for it.
        if let Some(at) = memchr::memchr(0, &bytes).filter(|_| self.encoding.is_none()) {
            let line = 1 + memchr::memchr_iter(b'\n', &bytes[..at]).count();
            return Err(Place::line(&self.bytes.name, line).error(Problem::Nul));
        }
        let (text, fault) = self.decode(bytes, 1, true)?;
        fault.map_or(Ok(text), Err)
    }

    /// Decodes the `bytes` that were read last, which are on `line`, and drops a byte-order mark that `starts_line`.
    /// Invalid bytes give a lossy text with the error, so that their record can be skipped whole.
    pub(crate) fn decode(
        &mut self,
        bytes: Vec<u8>,
        line: usize,
        starts_line: bool,
    ) -> Result<(String, Option<Error>)> {
        if self.encoding.is_none() && !bytes.is_ascii() {
            self.encoding = Some(self.choose_encoding(&bytes)?);
        }
        let encoding = self.encoding.unwrap_or(Encoding::UTF_8);
        let fault = |before: &[u8], problem| {
            let line = line + memchr::memchr_iter(b'\n', before).count();
            Some(Place::line(&self.bytes.name, line).error(problem))
        };
        if self.guess == Some(encoding) && guess::is_utf8_rather_than(encoding, &bytes) {
            let problem = Problem::Ambiguous {
                cause: format!("the line looks like UTF-8, and those above it like {encoding}"),
                remedy: "save the whole file in one encoding, or name it with --encoding \
                         (`encoding` in Rust)",
            };
            return Ok((String::from_utf8_lossy(&bytes).into(), fault(&[], problem)));
        }
        let mut text = match encoding.decode(bytes) {
            Ok(text) => text,
            Err(bytes) => {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n');
                let valid = lines.take_while(|line| encoding.decode(line.to_vec()).is_ok());
                let before = &bytes[..valid.map(<[u8]>::len).sum()];
                let guess = self.guess.filter(|&guess| guess != encoding);
                let problem = Problem::InvalidText { encoding: encoding.0.name(), guess };
                let lossy = encoding.0.decode_without_bom_handling(&bytes).0;
                return Ok((lossy.into(), fault(before, problem)));
            }
        };
        // Joined files have a mark on later lines too.
        if starts_line && text.starts_with('\u{FEFF}') {
            text.remove(0);
        }
        let found = match &self.utf16 {
            Some(utf16) => utf16.restore(&mut text),
            None => text.find('\0').map(|at| (at, Problem::Nul)),
        };
        let fault = found.and_then(|(at, problem)| fault(&text.as_bytes()[..at], problem));
        Ok((text, fault))
    }

    /// Chooses the encoding, given the `first` line that is not ASCII.
    fn choose_encoding(&mut self, first: &[u8]) -> Result<Encoding> {
        match (self.named, str::from_utf8(first).is_ok()) {
            (None, true) => return Ok(Encoding::UTF_8),
            (Some(named), is_utf8) if !is_utf8 || named == Encoding::UTF_8 => return Ok(named),
            _ => {}
        }
        let (sample, name) = (guess::sample([first, self.look_ahead()?]), &self.bytes.name);
        if let Some(named) = self.named {
            if !guess::is_plainly_utf8(&sample, named) {
                return Ok(named);
            }
            log::warn!("{name} is plainly UTF-8, and is read as that and not as {named}");
        } else if let Some((guess, is_trusted)) = guess::legacy_encoding(&sample) {
            self.guess = Some(guess);
            if is_trusted {
                log::warn!(
                    "{name} is not UTF-8, and is read as {guess}; --encoding (`encoding` in Rust) names another"
                );
                return Ok(guess);
            }
        }
        Ok(Encoding::UTF_8)
    }

    /// The bytes that an encoding is told from. A pipe is waited for, so that it is read as its file would be.
    fn look_ahead(&mut self) -> Result<&[u8]> {
        if self.arrival == Arrival::Typed {
            return Ok(&[]);
        }
        let arrived = self.bytes.peek(LOOKAHEAD, self.arrival.deadline())?.len();
        if arrived < LOOKAHEAD && !self.bytes.reader.has_ended() {
            log::info!(
                "{}: waiting for 1 MiB or the end, to tell the encoding; send UTF-8, or name the true encoding with --encoding (`encoding` in Rust)",
                self.bytes.name
            );
        }
        self.bytes.peek(LOOKAHEAD, None)
    }
}

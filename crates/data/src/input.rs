use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Place, Problem, Result};
use crate::utf16::Utf16Reader;

type Bytes = Box<dyn BufRead + Send>;

/// Where data comes from: a path, standard input or any reader.
///
/// Paths convert into it, and the path `-` is standard input.
pub struct Input {
    name: String,
    source: Source,
    is_typed: bool,
}

enum Source {
    Path(PathBuf),
    Reader(Box<dyn Read + Send>),
}

impl Input {
    /// The file at `path`, or standard input if that is `-`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        match path.as_ref() {
            path if path == Path::new("-") => Self {
                is_typed: io::stdin().is_terminal(),
                ..Self::reader("standard input", io::stdin())
            },
            path => Self {
                name: path.display().to_string(),
                source: Source::Path(path.into()),
                is_typed: false,
            },
        }
    }

    /// The bytes of `reader`, treated as a file called `name`.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), source: Source::Reader(Box::new(reader)), is_typed: false }
    }

    /// What messages call this input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is standard input, and that is a terminal.
    #[doc(hidden)]
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// The whole text, with its line ends as they are and without a byte-order mark.
    pub fn read_to_string(self) -> Result<String> {
        self.open()?.read_to_string()
    }

    /// The lower-cased extension, looking past `.gz`.
    pub(crate) fn extension(&self) -> String {
        let name = self.name.to_lowercase();
        let extension = Path::new(name.strip_suffix(".gz").unwrap_or(&name)).extension();
        extension.unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn open(self) -> Result<TextStream> {
        let Self { name, source, .. } = self;
        let bytes: Bytes = match source {
            Source::Reader(reader) => Box::new(BufReader::new(reader)),
            Source::Path(path) => match File::open(path) {
                Ok(file) => Box::new(BufReader::new(file)),
                Err(error) => return Err(Place::file(&name).error(Problem::Io(error))),
            },
        };
        let mut stream = TextStream { name, bytes, encoding: "UTF-8", gzipped: false };
        let mut magic = stream.peek()?;
        if magic.starts_with(&[0x1F, 0x8B]) {
            stream.bytes = Box::new(BufReader::new(MultiGzDecoder::new(stream.bytes)));
            stream.gzipped = true;
            magic = stream.peek()?;
        }
        if let Some(kind) = unsupported_kind(&magic) {
            return Err(Place::file(&stream.name).error(Problem::UnsupportedFile { kind }));
        }
        // With no mark, UTF-16 shows in the zero half of a first character that is ASCII.
        let unit: fn([u8; 2]) -> u16 = match magic[..] {
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => u16::from_le_bytes,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => u16::from_be_bytes,
            _ => return Ok(stream),
        };
        stream.bytes = Box::new(BufReader::new(Utf16Reader::new(stream.bytes, unit)));
        stream.encoding = "UTF-16";
        Ok(stream)
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&self.name).finish()
    }
}

fn unsupported_kind(magic: &[u8]) -> Option<&'static str> {
    Some(match magic {
        [b'P', b'K', 3, 4, ..] => "a zip archive or an Excel workbook",
        [b'P', b'A', b'R', b'1', 0x15] => "a Parquet file",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "compressed with Zstandard",
        [0xFD, b'7', b'z', b'X', ..] => "compressed with xz",
        [0x1F, 0x8B, ..] => "gzipped twice",
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "UTF-32 text",
        _ => return None,
    })
}

/// An opened input, as bytes that should be UTF-8.
pub(crate) struct TextStream {
    pub(crate) name: String,
    pub(crate) bytes: Bytes,
    encoding: &'static str,
    gzipped: bool,
}

impl TextStream {
    pub(crate) fn read_error(&self, error: io::Error) -> Error {
        let damaged = self.gzipped && error.raw_os_error().is_none();
        let problem = if damaged { Problem::DamagedGzip(error) } else { Problem::Io(error) };
        Place::file(&self.name).error(problem)
    }

    /// Checks `bytes`, which start on line `first_line`, and drops a byte-order mark.
    pub(crate) fn validate(&self, bytes: Vec<u8>, first_line: usize) -> Result<String> {
        let invalid_after = |valid: &[u8]| {
            let line = first_line + valid.iter().filter(|&&byte| byte == b'\n').count();
            Place::line(&self.name, line).error(Problem::InvalidText { encoding: self.encoding })
        };
        let mut text = String::from_utf8(bytes).map_err(|error| {
            invalid_after(&error.as_bytes()[..error.utf8_error().valid_up_to()])
        })?;
        // A NUL is valid UTF-8, but means a binary file or UTF-16 with no mark.
        if let Some(position) = text.find('\0') {
            return Err(invalid_after(&text.as_bytes()[..position]));
        }
        if text.starts_with('\u{FEFF}') {
            text.remove(0);
        }
        Ok(text)
    }

    fn read_to_string(mut self) -> Result<String> {
        let mut bytes = Vec::new();
        self.bytes.read_to_end(&mut bytes).map_err(|error| self.read_error(error))?;
        self.validate(bytes, 1)
    }

    /// The first few bytes, which stay in the stream. A pipe may deliver them one by one.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        let read = self.bytes.by_ref().take(5).read_to_end(&mut magic);
        read.map_err(|error| self.read_error(error))?;
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        self.bytes = Box::new(io::Cursor::new(magic.clone()).chain(rest));
        Ok(magic)
    }
}

//! From a file's bytes to text: unpacking and decoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use encoding_rs::{UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

use crate::encoding::{Encoding, Guess, Sample};
use crate::error::{Error, Place, Problem, Result};
use crate::limits::{Packed, RECORD_BYTES, Unpacked};
use crate::utf16::Utf16Reader;

const MAGIC_BYTES: usize = 5;
/// How far past the first line that is not ASCII the encoding is judged from.
const ENCODING_LOOKAHEAD: usize = 1 << 20;

/// An opened input, as bytes in which line ends are ASCII.
pub(crate) struct TextStream {
    pub(crate) name: String,
    pub(crate) bytes: Box<dyn BufRead + Send>,
    /// How many there are, if that is known.
    pub(crate) size: Option<u64>,
    /// Whether they are the rows of a Parquet file, as JSON Lines.
    pub(crate) is_parquet: bool,
    is_gzipped: bool,
    is_typed: bool,
    decoding: Decoding,
}

#[derive(Clone, Copy)]
enum Decoding {
    /// All was ASCII so far. The user may have named an encoding.
    Undecided(Option<Encoding>),
    Known(Encoding),
    Detected(Encoding),
    /// The bytes have been made UTF-8.
    Utf16,
    /// It is not UTF-8, and may be this.
    Doubtful(Encoding),
}

impl TextStream {
    /// `plain_file` is the source of `bytes`, if that can be read in any order.
    pub(crate) fn open(
        name: String,
        bytes: Box<dyn Read + Send>,
        mut plain_file: Option<File>,
        encoding: Option<Encoding>,
        is_typed: bool,
    ) -> Result<Self> {
        let (bytes, decoding) = (Box::new(BufReader::new(bytes)), Decoding::Undecided(encoding));
        let mut stream = Self {
            name,
            bytes,
            size: None,
            is_parquet: false,
            is_gzipped: false,
            is_typed,
            decoding,
        };
        let mut magic = stream.peek(MAGIC_BYTES)?;
        if magic.starts_with(&[0x1F, 0x8B]) {
            let (source, packed) = (stream.take_bytes(), Arc::default());
            let unpacker = MultiGzDecoder::new(Packed { source, bytes: Arc::clone(&packed) });
            stream.bytes = Box::new(BufReader::new(Unpacked::new(unpacker, packed)));
            (stream.is_gzipped, plain_file) = (true, None);
            magic = stream.peek(MAGIC_BYTES)?;
        }
        #[cfg(feature = "parquet")]
        if is_parquet(&magic) {
            let rows = crate::parquet::open(plain_file, stream.take_bytes());
            stream.bytes =
                Box::new(BufReader::new(rows.map_err(|error| stream.read_error(error))?));
            return Ok(Self {
                is_parquet: true,
                decoding: Decoding::Known(Encoding::UTF_8),
                ..stream
            });
        }
        if is_parquet(&magic) {
            return Err(Place::file(&stream.name).error(Problem::ParquetFeature));
        } else if let Some(kind) = unsupported_kind(&magic) {
            return Err(Place::file(&stream.name).error(Problem::UnsupportedFile { kind }));
        }
        stream.size = plain_file.and_then(|file| Some(file.metadata().ok()?.len()));
        let marked = encoding_rs::Encoding::for_bom(&magic).map(|(marked, _)| marked);
        let mut wide = encoding.map(|named| named.0).filter(|named| !named.is_ascii_compatible());
        // UTF-16 may have been named for another of a job's files. Its line ends have a zero half.
        if wide.is_some() && marked.is_none() && !is_typed {
            let ahead = stream.peek(ENCODING_LOOKAHEAD)?;
            let text = ahead.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            if text.len() + 4 > ahead.len() && text.contains('\n') && !text.contains('\0') {
                (wide, stream.decoding) = (None, Decoding::Known(Encoding::UTF_8));
            }
        }
        // With no mark, UTF-16 shows in the zero half of a first character that is ASCII.
        let shown = match magic[..] {
            [1..=0x7F, 0, ..] => Some(UTF_16LE),
            [0, 1..=0x7F, ..] => Some(UTF_16BE),
            _ => None,
        };
        match marked.or(wide).or(shown) {
            None => {}
            Some(utf8) if utf8.is_ascii_compatible() => {
                stream.decoding = Decoding::Known(Encoding::UTF_8)
            }
            Some(utf16) => {
                stream.bytes =
                    Box::new(BufReader::new(Utf16Reader::new(stream.take_bytes(), utf16)));
                stream.decoding = Decoding::Utf16;
            }
        }
        Ok(stream)
    }

    pub(crate) fn read_error(&self, error: io::Error) -> Error {
        Place::file(&self.name).error(match error.downcast() {
            Ok(problem) => problem,
            Err(error) if self.is_gzipped && error.raw_os_error().is_none() => {
                Problem::DamagedGzip(error)
            }
            Err(error) => Problem::Io(error),
        })
    }

    /// The text of the `bytes` that were read last, which start on line `first_line`, without a
    /// byte-order mark. If they are invalid, it is what can be made of them, and the fault.
    pub(crate) fn decode(
        &mut self,
        bytes: Vec<u8>,
        first_line: usize,
    ) -> Result<(String, Option<Error>)> {
        if let Decoding::Undecided(named) = self.decoding
            && !bytes.is_ascii()
        {
            self.decoding = self.decide(named, &bytes)?;
        }
        let fault = |name, before: &[u8], problem| {
            Some(
                Place::line(name, first_line + memchr::memchr_iter(b'\n', before).count())
                    .error(problem),
            )
        };
        let (encoding, name, guess) = match self.decoding {
            Decoding::Detected(encoding) if encoding.is_belied_by(&bytes) => {
                let problem = Problem::Ambiguous {
                    cause: format!("the line looks like UTF-8, and those above it like {encoding}"),
                    remedy: "save the whole file in one encoding, or name it with --encoding",
                };
                return Ok((
                    String::from_utf8_lossy(&bytes).into(),
                    fault(&self.name, &[], problem),
                ));
            }
            Decoding::Known(encoding) | Decoding::Detected(encoding) => {
                (encoding, encoding.0.name(), None)
            }
            Decoding::Undecided(_) => (Encoding::UTF_8, "UTF-8", None),
            Decoding::Doubtful(guess) => (Encoding::UTF_8, "UTF-8", Some(guess)),
            Decoding::Utf16 => (Encoding::UTF_8, "UTF-16", None),
        };
        match encoding.decode(bytes) {
            Ok(mut text) => {
                if text.starts_with('\u{FEFF}') {
                    text.remove(0);
                }
                let nul = text.find('\0');
                let fault =
                    nul.and_then(|at| fault(&self.name, &text.as_bytes()[..at], Problem::Nul));
                Ok((text, fault))
            }
            Err(bytes) => {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n');
                let valid = lines.take_while(|line| encoding.decode(line.to_vec()).is_ok());
                let before = &bytes[..valid.map(<[u8]>::len).sum()];
                let fault =
                    fault(&self.name, before, Problem::InvalidText { encoding: name, guess });
                Ok((encoding.0.decode_without_bom_handling(&bytes).0.into(), fault))
            }
        }
    }

    pub(crate) fn read_to_string(mut self) -> Result<String> {
        let refuse = |name, problem| Place::file(name).error(problem);
        if self.is_parquet {
            return Err(refuse(&self.name, Problem::UnsupportedFile { kind: "a Parquet file" }));
        }
        let bytes = self.read_up_to(RECORD_BYTES.most + 1)?;
        RECORD_BYTES
            .check(bytes.len())
            .map_err(|problem| Place::file(&self.name).error(problem))?;
        let (text, fault) = self.decode(bytes, 1)?;
        fault.map_or(Ok(text), Err)
    }

    /// Settles the encoding at the `first` bytes that are not ASCII.
    fn decide(&mut self, named: Option<Encoding>, first: &[u8]) -> Result<Decoding> {
        if named.map_or(str::from_utf8(first).is_ok(), |named| named == Encoding::UTF_8) {
            return Ok(Decoding::Known(Encoding::UTF_8));
        }
        let ahead = if self.is_typed { Vec::new() } else { self.peek(ENCODING_LOOKAHEAD)? };
        let (sample, name) = (Sample::new([first, &ahead]), &self.name);
        Ok(match named {
            Some(named) if sample.overrules(named) => {
                log::warn!("{name} is plainly UTF-8, and is read as that and not as {named}");
                Decoding::Known(Encoding::UTF_8)
            }
            Some(named) => Decoding::Known(named),
            None => match sample.guess() {
                Guess::Certain(encoding) => {
                    log::warn!(
                        "{name} is not UTF-8, and is read as {encoding}; --encoding names another"
                    );
                    Decoding::Detected(encoding)
                }
                Guess::Possible(encoding) => Decoding::Doubtful(encoding),
                Guess::DamagedUtf8 => Decoding::Known(Encoding::UTF_8),
            },
        })
    }

    /// The next `count` bytes, which stay in the stream. A pipe may deliver them one by one.
    fn peek(&mut self, count: usize) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(count)?;
        self.bytes = Box::new(io::Cursor::new(bytes.clone()).chain(self.take_bytes()));
        Ok(bytes)
    }

    fn read_up_to(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.bytes.by_ref().take(count as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| self.read_error(error))
    }

    fn take_bytes(&mut self) -> Box<dyn BufRead + Send> {
        std::mem::replace(&mut self.bytes, Box::new(io::empty()))
    }
}

/// The mark is followed by a page's header, or in a file with no rows by the footer.
fn is_parquet(magic: &[u8]) -> bool {
    magic == b"PAR1\x15"
}

fn unsupported_kind(magic: &[u8]) -> Option<&'static str> {
    Some(match magic {
        [b'P', b'K', 3, 4, ..] => "a zip archive or an Excel workbook",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "an old Excel or Word file",
        b"ARROW" | [0xFF, 0xFF, 0xFF, 0xFF, ..] => "an Arrow file",
        b"%PDF-" => "a PDF document",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "compressed with Zstandard",
        [0xFD, b'7', b'z', b'X', ..] => "compressed with xz",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1'] => "compressed with bzip2",
        [0x1F, 0x8B, ..] => "gzipped twice",
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "UTF-32 text",
        _ => return None,
    })
}

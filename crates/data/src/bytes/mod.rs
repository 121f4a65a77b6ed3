//! The first layer: a file's bytes, with gzip and Parquet unpacked.

mod panics;
#[cfg(feature = "parquet")]
mod parquet;
mod unpacked;

pub use panics::is_panic_expected;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use flate2::read::MultiGzDecoder;

use crate::error::{Error, Place, Problem, Result};
use unpacked::Unpacked;

const MAGIC_BYTES: usize = 5;
/// Parquet's mark, and the first byte of a page's header or of the footer.
const PARQUET_MAGIC: &[u8] = b"PAR1\x15";

pub(crate) enum ByteSource {
    Path(PathBuf),
    Reader(Box<dyn Read + Send>),
}

/// The unpacked bytes of an input.
pub(crate) struct ByteStream {
    pub(crate) name: String,
    pub(crate) reader: Box<dyn BufRead + Send>,
    /// The first bytes, which `reader` also gives.
    pub(crate) magic: Vec<u8>,
    /// The number of bytes, if it is known.
    pub(crate) size: Option<u64>,
    /// Whether the bytes are the rows of a Parquet file, as JSON Lines.
    pub(crate) is_parquet: bool,
    is_gzipped: bool,
}

impl ByteStream {
    pub(crate) fn open(name: String, source: ByteSource) -> Result<Self> {
        let (reader, mut seekable) =
            source.open().map_err(|error| Place::file(&name).error(Problem::Io(error)))?;
        let (reader, magic) = (Box::new(BufReader::new(reader)), Vec::new());
        let mut stream =
            Self { name, reader, magic, size: None, is_parquet: false, is_gzipped: false };
        stream.magic = stream.peek(MAGIC_BYTES)?;
        if stream.magic.starts_with(&[0x1F, 0x8B]) {
            // `Take` counts down the packed bytes.
            let gzip = MultiGzDecoder::new(stream.take_reader().take(u64::MAX));
            stream.set_reader(Unpacked::new(gzip, |gzip| u64::MAX - gzip.get_ref().limit()));
            (stream.is_gzipped, seekable) = (true, None);
            stream.magic = stream.peek(MAGIC_BYTES)?;
        }
        #[cfg(feature = "parquet")]
        if stream.magic == PARQUET_MAGIC {
            let rows = parquet::open(seekable, stream.take_reader());
            stream.set_reader(rows.map_err(|error| stream.read_error(error))?);
            return Ok(Self { is_parquet: true, ..stream });
        }
        if stream.magic == PARQUET_MAGIC {
            return Err(stream.error(Problem::ParquetFeature));
        } else if let Some(kind) = unsupported_kind(&stream.magic) {
            return Err(stream.error(Problem::UnsupportedFile { kind }));
        }
        Ok(Self { size: seekable.and_then(|file| Some(file.metadata().ok()?.len())), ..stream })
    }

    /// An error about the whole file.
    pub(crate) fn error(&self, problem: Problem) -> Error {
        Place::file(&self.name).error(problem)
    }

    pub(crate) fn read_error(&self, error: io::Error) -> Error {
        self.error(match error.downcast() {
            Ok(problem) => problem,
            Err(error) if self.is_gzipped && error.raw_os_error().is_none() => {
                Problem::DamagedGzip(error)
            }
            Err(error) => Problem::Io(error),
        })
    }

    /// The next `count` bytes, which stay in the stream. A pipe may deliver them one by one.
    pub(crate) fn peek(&mut self, count: usize) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(count)?;
        self.reader = Box::new(io::Cursor::new(bytes.clone()).chain(self.take_reader()));
        Ok(bytes)
    }

    pub(crate) fn read_up_to(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.reader.by_ref().take(count as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| self.read_error(error))
    }

    pub(crate) fn take_reader(&mut self) -> Box<dyn BufRead + Send> {
        std::mem::replace(&mut self.reader, Box::new(io::empty()))
    }

    pub(crate) fn set_reader(&mut self, reader: impl Read + Send + 'static) {
        self.reader = Box::new(BufReader::new(reader));
    }
}

impl ByteSource {
    /// A reader, and for a regular file a second handle that can seek.
    fn open(self) -> io::Result<(Box<dyn Read + Send>, Option<File>)> {
        let file = match self {
            Self::Reader(reader) => return Ok((reader, None)),
            Self::Path(path) => File::open(path)?,
        };
        let is_regular = file.metadata().is_ok_and(|metadata| metadata.is_file());
        let seekable = is_regular.then(|| file.try_clone()).transpose()?;
        Ok((Box::new(file), seekable))
    }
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

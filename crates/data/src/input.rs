use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use crate::encoding::Encoding;
use crate::error::{Place, Problem, Result};
use crate::options::ReadOptions;
use crate::skipped::Skipped;
use crate::stream::TextStream;

/// Where data comes from: a path, standard input or any reader.
///
/// Paths convert into it, and the path `-` is standard input.
pub struct Input {
    name: String,
    source: Source,
    is_typed: bool,
    encoding: Option<Encoding>,
    skipped: Skipped,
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
            path => Self::named(path.display().to_string(), Source::Path(path.into())),
        }
    }

    /// The bytes of `reader`, treated as a file called `name`.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self::named(name.into(), Source::Reader(Box::new(reader)))
    }

    fn named(name: String, source: Source) -> Self {
        Self { skipped: Skipped::new(&name), name, source, is_typed: false, encoding: None }
    }

    /// Sets the encoding, and whether bad records are skipped.
    #[must_use]
    pub fn options(mut self, options: &ReadOptions) -> Self {
        self.encoding = options.encoding;
        self.skipped.is_allowed = options.skip_invalid;
        self
    }

    /// What messages call this input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The count of skipped records, to keep while a reader takes the input.
    pub fn skipped(&self) -> Skipped {
        self.skipped.clone()
    }

    /// Whether it is standard input, and that is a terminal.
    #[doc(hidden)]
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// The whole text, of up to 64 MiB, with its line ends as they are and without a byte-order mark.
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
        let (bytes, plain_file) = match self.source {
            Source::Reader(reader) => (reader, None),
            Source::Path(path) => {
                let unreadable = |error| Place::file(&self.name).error(Problem::Io(error));
                let file = File::open(path).map_err(unreadable)?;
                let is_plain = file.metadata().is_ok_and(|metadata| metadata.is_file());
                let again = is_plain.then(|| file.try_clone()).transpose().map_err(unreadable)?;
                (Box::new(file) as Box<dyn Read + Send>, again)
            }
        };
        TextStream::open(self.name, bytes, plain_file, self.encoding, self.is_typed)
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

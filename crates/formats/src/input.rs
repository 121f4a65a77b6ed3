//! Reading from a file that may claim any size: nothing is allocated for bytes that it does not have.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;

/// How many bytes of a tensor are in memory at once. Every type's width divides it.
pub(crate) const PIECE_BYTES: u64 = 1 << 20;

/// Why another program's file could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system could not read it.
    #[error("cannot read {}: {cause}\nhelp: check that the model's files are all there, and readable", file.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        file: PathBuf,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },
    /// It is cut short, altered, or not what its name says.
    #[error("{} is damaged: {problem}\nhelp: download or save the model again", file.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        file: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// It is sound, but holds something that is not read.
    #[error("{}: {what} is not supported\nhelp: {remedy}", file.display())]
    #[non_exhaustive]
    Unsupported {
        /// The file.
        file: PathBuf,
        /// What it holds.
        what: String,
        /// What to do.
        remedy: &'static str,
    },
}

diptych_error::impl_reason_and_remedy!(ReadError);

impl ReadError {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { .. } => ErrorKind::Io,
            Self::Damaged { .. } => ErrorKind::DamagedModel,
            Self::Unsupported { .. } => ErrorKind::WrongModel,
        }
    }

    /// The error for a `file` that is not as its format demands.
    pub fn damaged(file: &Path, problem: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn unsupported(file: &Path, what: impl ToString, remedy: &'static str) -> Self {
        Self::Unsupported { file: file.to_owned(), what: what.to_string(), remedy }
    }

    pub(crate) fn io(file: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { file: file.to_owned(), cause }
    }
}

/// A whole file, unless it has more than `limit` bytes.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>, ReadError> {
    let mut input = Input::open(path)?;
    if input.size > limit {
        let what =
            format!("a size of {} bytes, over the limit of {} MiB,", input.size, limit >> 20);
        return Err(ReadError::unsupported(
            path,
            what,
            "check that it is the file that its name says",
        ));
    }
    input.read(0, input.size)
}

/// An open file of known size.
#[derive(Debug)]
pub(crate) struct Input {
    path: PathBuf,
    file: File,
    size: u64,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        const LFS_POINTER: &[u8] = b"version https://git-lfs";
        let file = File::open(path).map_err(ReadError::io(path))?;
        let size = file.metadata().map_err(ReadError::io(path))?.len();
        let mut input = Self { path: path.to_owned(), file, size };
        if input.starts_with(LFS_POINTER)? {
            return Err(ReadError::unsupported(
                path,
                "a Git LFS pointer",
                "`git lfs pull` fetches the file itself",
            ));
        }
        Ok(input)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn starts_with(&mut self, prefix: &[u8]) -> Result<bool, ReadError> {
        Ok(self.read(0, self.size.min(prefix.len() as u64))? == prefix)
    }

    pub fn read(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, ReadError> {
        self.check(offset, length)?;
        let mut bytes = vec![0; length as usize];
        let read =
            self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(ReadError::io(&self.path))
    }

    /// Hands `sink` a range of the file, [`PIECE_BYTES`] at a time.
    pub fn stream<E: From<ReadError>>(
        &mut self,
        offset: u64,
        length: u64,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.check(offset, length)?;
        (0..length)
            .step_by(PIECE_BYTES as usize)
            .try_for_each(|done| sink(&self.read(offset + done, PIECE_BYTES.min(length - done))?))
    }

    pub fn check(&self, offset: u64, length: u64) -> Result<(), ReadError> {
        match offset.saturating_add(length) {
            end if end <= self.size => Ok(()),
            end => Err(ReadError::damaged(
                &self.path,
                format!("it ends after {} bytes of at least {end}", self.size),
            )),
        }
    }
}

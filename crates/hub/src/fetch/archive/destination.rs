//! The folder that an archive is unpacked into, and the limits on what may go there.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use crate::Error;
use crate::error::Cause;

/// The most files and folders that an archive may hold.
pub(super) const MAX_ENTRIES: usize = 10_000;

const GET_AGAIN: &str = "get the archive again, and check that it is whole";
const REPACK: &str = "pack only plain files and folders, as `diptych pack` does";
const UNPACK_YOURSELF: &str = "if you trust the archive, unpack it and name its folder";

pub(super) enum Kind {
    File,
    /// A folder, which is made when a file needs it, or a note about the archive.
    Nothing,
    Special,
}

pub(super) struct Destination<'a> {
    /// The archive, as the user knows it.
    name: &'a str,
    dir: &'a Path,
    limit: u64,
    bytes: u64,
    entries: usize,
}

impl<'a> Destination<'a> {
    pub fn new(name: &'a str, dir: &'a Path, limit: u64) -> Self {
        Self { name, dir, limit, bytes: 0, entries: 0 }
    }

    /// Takes the archive's next entry, which claims to have `size` bytes.
    pub fn add(
        &mut self,
        inner: &Path,
        kind: Kind,
        size: u64,
        contents: impl Read,
    ) -> Result<(), Error> {
        (self.bytes, self.entries) = (self.bytes.saturating_add(size), self.entries + 1);
        if self.bytes > self.limit || self.entries > MAX_ENTRIES {
            let problem = format!("it holds more than {} bytes or {MAX_ENTRIES} files", self.limit);
            return Err(self.refuse(problem, UNPACK_YOURSELF));
        }
        let path = self.confine(inner);
        let path =
            path.ok_or_else(|| self.refuse(format!("{inner:?} leads out of its folder"), REPACK))?;
        match kind {
            // The one byte more shows an entry that is longer than it claims.
            Kind::File
                if self.save(inner, &path, contents.take(size.saturating_add(1)))? != size =>
            {
                let problem = format!("it is damaged: {inner:?} does not have its {size} bytes");
                Err(self.refuse(problem, GET_AGAIN))
            }
            Kind::File | Kind::Nothing => Ok(()),
            Kind::Special => {
                Err(self.refuse(format!("{inner:?} is a link or a special file"), REPACK))
            }
        }
    }

    pub fn damaged(&self, cause: impl Into<Cause>) -> Error {
        let cause: Cause = cause.into();
        let (archive, problem) = (self.name.to_owned(), format!("it is damaged: {cause}"));
        Error::Archive { archive, problem, remedy: GET_AGAIN, cause: Some(cause) }
    }

    pub fn refuse(&self, problem: String, remedy: &'static str) -> Error {
        Error::Archive { archive: self.name.to_owned(), problem, remedy, cause: None }
    }

    /// Where `inner` belongs. A leading `/` is dropped, as `tar` drops it.
    fn confine(&self, inner: &Path) -> Option<PathBuf> {
        inner.components().try_fold(self.dir.to_owned(), |path, component| match component {
            Component::Normal(name) => Some(path.join(name)),
            Component::CurDir | Component::RootDir => Some(path),
            Component::ParentDir | Component::Prefix(_) => None,
        })
    }

    /// Unlike `io::copy`, this tells a damaged archive from a full disk.
    fn save(&self, inner: &Path, path: &Path, mut contents: impl Read) -> Result<u64, Error> {
        let unmakeable = |cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput => {
                self.refuse(format!("{inner:?} cannot name a file: {cause}"), REPACK)
            }
            _ => Error::cache(path)(cause),
        };
        let folder = path.parent().unwrap_or(path);
        let mut file =
            fs::create_dir_all(folder).and_then(|()| File::create(path)).map_err(unmakeable)?;
        let (mut buffer, mut written) = (vec![0; 1 << 16], 0);
        while let count @ 1.. = contents.read(&mut buffer).map_err(|cause| self.damaged(cause))? {
            file.write_all(&buffer[..count]).map_err(Error::cache(path))?;
            written += count as u64;
        }
        Ok(written)
    }
}

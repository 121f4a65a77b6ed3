//! Unpacks an archive that may come from anyone. Its first bytes tell its kind.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use diptych_artifact::Error as ArtifactError;
use diptych_artifact::layout::{ENCODER, HEADS, PREPROCESSOR};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;
use zip::ZipArchive;

use super::destination::{Destination, Kind};
use crate::Error;
use crate::foreign::has_foreign_files;

/// `tar` holds long names in memory, so the bytes between two files are limited too.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Where a tar header says what it is.
const TAR_MAGIC_OFFSET: usize = 257;

/// Unpacks the file `archive`, known to the user as `name`, into the empty folder `out`, and gives
/// the folder there that holds the model.
pub(crate) fn unpack(archive: &Path, name: &str, out: &Path, limit: u64) -> Result<PathBuf, Error> {
    let mut destination = Destination::new(name, out, limit);
    let mut file = BufReader::new(File::open(archive).map_err(ArtifactError::io("read", archive))?);
    match file.fill_buf().map_err(ArtifactError::io("read", archive))? {
        [0x1f, 0x8b, ..] => unpack_tar(MultiGzDecoder::new(file), &mut destination)?,
        [b'P', b'K', 3, 4, ..] => unpack_zip(file, &mut destination)?,
        head if head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")) => {
            unpack_tar(file, &mut destination)?;
        }
        _ => {
            let problem = "it is not a .tar.gz, .tar or .zip file".into();
            return Err(destination.refuse(problem, "name a model's folder, or an archive of one"));
        }
    }
    Ok(descend(out))
}

fn unpack_tar(reader: impl Read, destination: &mut Destination) -> Result<(), Error> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(LimitedReader { reader, allowance: &allowance });
    for entry in tar.entries().map_err(|cause| destination.damaged(cause))? {
        let entry = entry.map_err(|cause| destination.damaged(cause))?;
        let inner = entry.path().map_err(|cause| destination.damaged(cause))?.into_owned();
        let kind = match entry.header().entry_type() {
            EntryType::Regular => Kind::File,
            EntryType::Directory | EntryType::XGlobalHeader => Kind::Nothing,
            _ => Kind::Special,
        };
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        destination.add(&inner, kind, entry.size(), entry)?;
        allowance.set(MAX_HEADER_BYTES);
    }
    // The checksum of the whole comes after the last entry.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(|cause| destination.damaged(cause))?;
    Ok(())
}

fn unpack_zip(file: BufReader<File>, destination: &mut Destination) -> Result<(), Error> {
    let mut zip = ZipArchive::new(file).map_err(|cause| destination.damaged(cause))?;
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(|cause| destination.damaged(cause))?;
        // Some tools on Windows write its separator.
        let inner = entry.name().map_err(|cause| destination.damaged(cause))?.replace('\\', "/");
        let kind = match (entry.is_symlink(), entry.is_dir()) {
            (true, _) => Kind::Special,
            (false, true) => Kind::Nothing,
            (false, false) => Kind::File,
        };
        destination.add(inner.as_ref(), kind, entry.size(), entry)?;
    }
    Ok(())
}

/// Steps through folders that hold nothing but another folder, hidden files and those of macOS aside.
fn descend(dir: &Path) -> PathBuf {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let visible: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|name| !name.as_encoded_bytes().starts_with(b".") && name != "__MACOSX")
        .map(|name| dir.join(name))
        .collect();
    let is_part = |path: &Path| [PREPROCESSOR, ENCODER, HEADS].iter().any(|n| path.ends_with(n));
    match &visible[..] {
        [only] if only.is_dir() && (!is_part(only) || has_foreign_files(only)) => descend(only),
        _ => dir.to_owned(),
    }
}

/// A reader that fails once it has given more bytes than its allowance, which the caller can renew.
struct LimitedReader<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is far too long"))?);
        Ok(count)
    }
}

//! Unpacks a `.tar.gz` that may come from anyone.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use diptych_artifact::Error as ArtifactError;
use diptych_artifact::layout::{ENCODER, HEADS, PREPROCESSOR};
use flate2::read::MultiGzDecoder;
use tar::EntryType;

use crate::Error;

const MAX_ENTRIES: usize = 10_000;
/// `tar` holds long names in memory, so the bytes between two files are limited too.
const MAX_HEADER_BYTES: u64 = 1 << 20;

const GET_AGAIN: &str = "get the archive again, and check that it is a whole .tar.gz file";
const REPACK: &str = "pack only plain files and folders, as `tar -czhf model.tar.gz model` does";
const UNPACK_YOURSELF: &str = "if you trust the archive, unpack it and name its folder";

/// Unpacks the file `archive`, known to the user as `name`, into the empty folder `out`, and gives
/// the folder there that holds the model.
pub(crate) fn unpack(archive: &Path, name: &str, out: &Path, limit: u64) -> Result<PathBuf, Error> {
    let refuse = |problem, remedy| Error::Archive { archive: name.to_owned(), problem, remedy };
    let damaged = |cause: io::Error| refuse(format!("it is damaged: {cause}"), GET_AGAIN);

    let file = File::open(archive).map_err(ArtifactError::io("read", archive))?;
    let decoder = MultiGzDecoder::new(file);
    if decoder.header().is_none() {
        let remedy = "name a model's folder, or a .tar.gz archive of one";
        return Err(refuse("it is not a .tar.gz file".into(), remedy));
    }
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Rationed { reader: decoder, allowance: &allowance });
    let mut total: u64 = 0;
    for (index, entry) in tar.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let inner = entry.path().map_err(damaged)?.into_owned();
        total = total.saturating_add(entry.size());
        if total > limit || index >= MAX_ENTRIES {
            let problem = format!("it holds more than {limit} bytes or {MAX_ENTRIES} files");
            return Err(refuse(problem, UNPACK_YOURSELF));
        }
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let path = confine(&inner, out)
            .ok_or_else(|| refuse(format!("{inner:?} leads out of its folder"), REPACK))?;
        match entry.header().entry_type() {
            EntryType::Regular => save(&mut entry, &path, &damaged)?,
            EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => return Err(refuse(format!("{inner:?} is a link or a special file"), REPACK)),
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    // The checksum of the whole comes after the last entry.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(descend(out))
}

/// Where `inner` belongs under `out`. A leading `/` is dropped, as `tar` drops it.
fn confine(inner: &Path, out: &Path) -> Option<PathBuf> {
    inner.components().try_fold(out.to_owned(), |path, component| match component {
        Component::Normal(name) => Some(path.join(name)),
        Component::CurDir | Component::RootDir => Some(path),
        Component::ParentDir | Component::Prefix(_) => None,
    })
}

/// Unlike `io::copy`, this tells a damaged archive from a full disk.
fn save(
    entry: &mut impl Read,
    path: &Path,
    damaged: &dyn Fn(io::Error) -> Error,
) -> Result<(), Error> {
    let mut file = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| File::create(path))
        .map_err(Error::cache(path))?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        match entry.read(&mut buffer).map_err(damaged)? {
            0 => return Ok(()),
            count => file.write_all(&buffer[..count]).map_err(Error::cache(path))?,
        }
    }
}

/// Steps through folders that hold nothing but another folder, hidden files aside.
fn descend(dir: &Path) -> PathBuf {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let visible: Vec<_> = entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    let is_part = |path: &Path| [PREPROCESSOR, ENCODER, HEADS].iter().any(|n| path.ends_with(n));
    match &visible[..] {
        [only] if only.is_dir() && (!is_part(only) || only.join("config.json").exists()) => {
            descend(only)
        }
        _ => dir.to_owned(),
    }
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is far too long"))?);
        Ok(count)
    }
}

//! Packs a model's folder as TF Hub serves one: a `.tar.gz` whose root is the folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use diptych_artifact::{AtomicFile, Error as ArtifactError};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::destination::MAX_ENTRIES;
use crate::Error;
use crate::fetch::download::hex;

/// Writes the archive `out`, and gives its SHA-256. The same files give the same bytes.
pub(crate) fn pack(dir: &Path, out: &Path) -> Result<String, Error> {
    if ![".tar.gz", ".tgz"].iter().any(|ending| out.to_string_lossy().ends_with(ending)) {
        let problem = format!("{} is not named as a gzipped tar file is", out.display());
        return Err(refuse(dir, problem, "end the archive's name in .tar.gz"));
    }
    let absolute = std::path::absolute(out).map_err(ArtifactError::io("create", out))?;
    let place =
        absolute.ancestors().find_map(|folder| fs::canonicalize(folder).ok()).unwrap_or_default();
    if fs::canonicalize(dir).is_ok_and(|dir| place.starts_with(dir)) {
        return Err(refuse(
            dir,
            format!("{} is inside it", out.display()),
            "save the archive outside the folder",
        ));
    }
    let mut members = Vec::new();
    list(dir, Path::new(""), &mut members)?;

    let file = Hashed { writer: AtomicFile::create(out)?, hasher: Sha256::new() };
    // Weights hardly compress at any level, so the fastest is used.
    let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    for member in &members {
        append(&mut tar, dir, member).map_err(ArtifactError::io("pack", &dir.join(member)))?;
    }
    let file =
        tar.into_inner().and_then(GzEncoder::finish).map_err(ArtifactError::io("write", out))?;
    file.writer.commit()?;
    Ok(hex(&file.hasher.finalize()))
}

/// Each folder comes before what it holds, as TF Hub's client needs. Hidden files are left out, and links followed.
fn list(root: &Path, inner: &Path, members: &mut Vec<PathBuf>) -> Result<(), Error> {
    let dir = root.join(inner);
    let names = fs::read_dir(&dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(ArtifactError::io("list", &dir))?;
    names.sort();
    for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
        let path = dir.join(name);
        let found = fs::metadata(&path).map_err(ArtifactError::io("read", &path))?;
        members.push(inner.join(name));
        if members.len() > MAX_ENTRIES {
            let problem = format!("it holds more than the {MAX_ENTRIES} files that an archive may");
            return Err(refuse(root, problem, MOVE_OUT));
        } else if found.is_dir() {
            list(root, &inner.join(name), members)?;
        } else if !found.is_file() {
            return Err(refuse(root, format!("{} is a special file", path.display()), MOVE_OUT));
        }
    }
    Ok(())
}

const MOVE_OUT: &str = "move what is no part of the model out of the folder";

/// Owners, times and permissions say nothing about a model, so they are the same for every member.
fn append(tar: &mut tar::Builder<impl Write>, root: &Path, member: &Path) -> io::Result<()> {
    let path = root.join(member);
    let mut header = Header::new_gnu();
    header.set_uid(0);
    header.set_gid(0);
    if path.is_dir() {
        header.set_entry_type(EntryType::Directory);
        header.set_mode(0o755);
        header.set_size(0);
        return tar.append_data(&mut header, member, io::empty());
    }
    let file = File::open(&path)?;
    let size = file.metadata()?.len();
    header.set_entry_type(EntryType::Regular);
    header.set_mode(0o644);
    header.set_size(size);
    let mut contents = (&file).take(size);
    tar.append_data(&mut header, member, &mut contents)?;
    if contents.limit() > 0 || file.metadata()?.len() != size {
        return Err(io::Error::other("it changed while it was being packed"));
    }
    Ok(())
}

fn refuse(dir: &Path, problem: String, remedy: &'static str) -> Error {
    Error::Pack { dir: dir.to_owned(), problem, remedy }
}

/// A writer that hashes what passes through it.
struct Hashed<W> {
    writer: W,
    hasher: Sha256,
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.writer.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

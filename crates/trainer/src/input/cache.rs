//! Examples in one file: a temporary one, or one in the cache that is named after all that they depend on.
//!
//! The file holds the records, the offset of each and of their end, the findings as JSON, the offset
//! of the offsets, the number of records, and a BLAKE3 digest of all that.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use diptych_artifact::AtomicFile;
use diptych_artifact::cache::{EXAMPLES, cache_root};
use serde::de::DeserializeOwned;

use super::distinct::TextKeys;
use super::reader::{ContentDigest, Reader};
use super::record;
use crate::files::{is_leftover, remove_file};
use crate::step::Example;
use crate::{Error, TrainingOptions};

/// Changes with the file's layout. Readers put a version of their own in the key.
const LAYOUT: &str = "examples 1";
/// Also the name of the folder in the cache, where the hub lists and removes these files.
const EXTENSION: &str = EXAMPLES;
const WORD: u64 = size_of::<u64>() as u64;
const DIGEST: u64 = blake3::OUT_LEN as u64;
/// A pass over all the examples reads this many at a time.
const RUN_LENGTH: u64 = 128;
/// A file that no job has opened for this long is removed when another is written.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Training examples on disk. Memory does not grow with their number, and clones share the file.
#[derive(Clone)]
pub struct Examples {
    file: Arc<Mutex<File>>,
    path: PathBuf,
    offsets_start: u64,
    count: u64,
    digest: String,
    variation: Option<Arc<Variation>>,
    /// Present if no text may occur twice in a batch.
    pub(super) text_keys: Option<Arc<TextKeys>>,
}

type Variation = dyn Fn(&mut Example, u64, u64) + Send + Sync;

impl fmt::Debug for Examples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Examples").field("count", &self.count).finish_non_exhaustive()
    }
}

impl Examples {
    /// Writes what a reader gives to a temporary file, in the folder of [`TrainingOptions::example_cache`].
    pub fn collect<E: From<Error>>(
        reader: impl IntoIterator<Item = Result<Example, E>>,
        options: &TrainingOptions,
    ) -> Result<Self, E> {
        let dir = cache_dir(options);
        let file = fs::create_dir_all(&dir).and_then(|()| tempfile::tempfile_in(&dir));
        let mut writer =
            Writer::create(&dir, &dir, BufWriter::new(file.map_err(Error::io("write in", &dir))?))?;
        reader.into_iter().try_for_each(|example| Ok::<_, E>(writer.push(&example?)?))?;
        let file = writer.finish(b"null")?.into_inner().map_err(io::Error::from);
        let (examples, ()) = file
            .and_then(|file| Self::from_file(file, &dir))
            .map_err(Error::io("write in", &dir))?;
        Ok(examples)
    }

    /// The same examples, each changed by `vary(example, epoch, index)` whenever it is read: to mask it,
    /// for instance. For a job to resume exactly, nothing else may decide the change.
    #[must_use]
    pub fn varied(self, vary: impl Fn(&mut Example, u64, u64) + Send + Sync + 'static) -> Self {
        Self { variation: Some(Arc::new(vary)), ..self }
    }

    /// The reader's examples and findings: from the cache, or else read into it.
    #[doc(hidden)]
    pub fn cached<R: Reader>(
        reader: &R,
        options: &TrainingOptions,
    ) -> Result<(Self, R::Findings), R::Error> {
        let dir = cache_dir(options);
        let mut key = ContentDigest::default();
        key.add(LAYOUT);
        key.add(env!("CARGO_PKG_VERSION"));
        reader.identify(&mut key);
        let path = dir.join(key.finish()).with_extension(EXTENSION);
        match Self::open(&path) {
            Ok(cached) => {
                log::info!("using the examples cached in {}", dir.display());
                return Ok(cached);
            }
            Err(cause) if path.exists() => log::warn!("writing {} again: {cause}", path.display()),
            Err(_) => remove_unused(&dir),
        }
        let mut writer =
            Writer::create(&dir, &path, AtomicFile::create(&path).map_err(Error::from)?)?;
        let findings = reader.read(&mut |example| writer.push(&example))?;
        writer
            .finish(&serde_json::to_vec(&findings).expect("findings are plain data"))?
            .commit()
            .map_err(Error::from)?;
        Ok(Self::open(&path).map_err(Error::io("read", &path))?)
    }

    /// The number of examples.
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Stands for their content, before any variation.
    #[doc(hidden)]
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub(crate) fn read(&self, epoch: u64, index: u64) -> Result<Example, Error> {
        Ok(self.read_run(epoch, index..index + 1)?.remove(0))
    }

    /// The examples of the first epoch, in the data's order.
    #[doc(hidden)]
    pub fn iter(&self) -> impl Iterator<Item = Result<Example, Error>> {
        (0..self.count).step_by(RUN_LENGTH as usize).flat_map(|first| {
            match self.read_run(0, first..self.count.min(first + RUN_LENGTH)) {
                Ok(run) => run.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// Neighbouring examples, with one read for their offsets and one for their records.
    fn read_run(&self, epoch: u64, indices: Range<u64>) -> Result<Vec<Example>, Error> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut read = || -> io::Result<Vec<Example>> {
            let [from, to] =
                [indices.start, indices.end + 1].map(|at| self.offsets_start + at * WORD);
            let offsets = read_words(&mut file, from, to)?;
            let records = read_range(&mut file, offsets[0], offsets[offsets.len() - 1])?;
            let within = |offset: u64| offset.wrapping_sub(offsets[0]) as usize;
            let decode =
                |ends: &[u64]| record::decode(records.get(within(ends[0])..within(ends[1]))?);
            offsets.windows(2).map(decode).collect::<Option<_>>().ok_or_else(damaged)
        };
        let mut examples = read().map_err(Error::io("read", &self.path))?;
        if let Some(vary) = &self.variation {
            examples
                .iter_mut()
                .zip(indices)
                .for_each(|(example, index)| vary(example, epoch, index));
        }
        Ok(examples)
    }

    fn open<F: DeserializeOwned>(path: &Path) -> io::Result<(Self, F)> {
        Self::from_file(File::open(path)?, path)
    }

    fn from_file<F: DeserializeOwned>(mut file: File, path: &Path) -> io::Result<(Self, F)> {
        file.rewind()?;
        let size = file.metadata()?.len();
        let trailer = size.checked_sub(2 * WORD + DIGEST).ok_or_else(damaged)?;
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut BufReader::with_capacity(1 << 18, (&file).take(size - DIGEST)), &mut hasher)?;
        if read_range(&mut file, size - DIGEST, size)? != hasher.finalize().as_bytes() {
            return Err(damaged());
        }
        let words = read_words(&mut file, trailer, trailer + 2 * WORD)?;
        let (offsets_start, count) = (words[0], words[1]);
        let findings = serde_json::from_slice(&read_range(
            &mut file,
            offsets_start + (count + 1) * WORD,
            trailer,
        )?)?;
        // A cache that is read-only still serves.
        let _ = file.set_modified(SystemTime::now());
        let (file, path, digest) =
            (Arc::new(Mutex::new(file)), path.to_owned(), hasher.finalize().to_string());
        Ok((
            Self { file, path, offsets_start, count, digest, variation: None, text_keys: None },
            findings,
        ))
    }
}

fn cache_dir(options: &TrainingOptions) -> PathBuf {
    options.example_cache.clone().unwrap_or_else(|| cache_root().join(EXTENSION))
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

fn read_words(file: &mut File, start: u64, end: u64) -> io::Result<Vec<u64>> {
    Ok(read_range(file, start, end)?
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_le_bytes)
        .collect())
}

fn read_range(file: &mut File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let length = end.saturating_sub(start);
    // Room for the whole range saves reads, but a damaged offset must not exhaust the memory.
    let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    if start + bytes.len() as u64 == end { Ok(bytes) } else { Err(damaged()) }
}

/// Removes old example files, and those that killed jobs left half-written. Failing does no harm.
fn remove_unused(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        // The folder may be the user's own, so the extension alone proves nothing.
        let is_named_by_digest = path.extension().is_some_and(|extension| extension == EXTENSION)
            && blake3::Hash::from_hex(path.file_stem().unwrap_or_default().as_encoded_bytes())
                .is_ok();
        let is_ours = is_named_by_digest || is_leftover(&path);
        let age =
            entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
        if is_ours && matches!(age, Ok(Ok(age)) if age > LIFETIME) {
            let _ = remove_file(&path);
        }
    }
}

struct Writer<'a, W> {
    path: &'a Path,
    file: DigestedWriter<W>,
    /// The offsets wait in a file of their own until the records end.
    offsets: BufWriter<File>,
    count: u64,
}

impl<'a, W: Write> Writer<'a, W> {
    fn create(dir: &Path, path: &'a Path, file: W) -> Result<Self, Error> {
        let file = DigestedWriter(file, blake3::Hasher::new());
        let offsets = tempfile::tempfile_in(dir).map_err(Error::io("write in", dir))?;
        Ok(Self { path, file, offsets: BufWriter::new(offsets), count: 0 })
    }

    fn push(&mut self, example: &Example) -> Result<(), Error> {
        self.count += 1;
        (self.offsets.write_all(&self.file.position().to_le_bytes()))
            .and_then(|()| self.file.write_all(&record::encode(example)))
            .map_err(Error::io("write", self.path))
    }

    fn finish(self, findings: &[u8]) -> Result<W, Error> {
        let Self { path, mut file, offsets, count } = self;
        let end = file.position().to_le_bytes();
        let write = || {
            let mut offsets = offsets.into_inner()?;
            offsets.rewind()?;
            io::copy(&mut offsets, &mut file)?;
            file.write_all(&[&end, findings, &end, &count.to_le_bytes()].concat())?;
            file.0.write_all(file.1.finalize().as_bytes())
        };
        write().map_err(Error::io("write", path))?;
        Ok(file.0)
    }
}

struct DigestedWriter<W>(W, blake3::Hasher);

impl<W> DigestedWriter<W> {
    fn position(&self) -> u64 {
        self.1.count()
    }
}

impl<W: Write> Write for DigestedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

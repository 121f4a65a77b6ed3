//! Reading a part.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::hashing::FileHasher;
use crate::limits::{self, MAX_WHOLE_FILE_BYTES};
use crate::open_file::OpenFile;
use crate::{EncoderConfig, Error, Manifest, TensorFile, Weights, layout};

/// A preprocessor, encoder or head on disk, whose files matched their digests by the time that opening it returned.
///
/// It keeps its files open, so it goes on reading the verified ones even if the folder is replaced.
/// Clones share them.
#[derive(Clone, Debug)]
pub struct Part(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    dir: PathBuf,
    manifest: Manifest,
    files: BTreeMap<String, OpenFile>,
}

impl Part {
    /// Reads the manifest in `dir` and checks every file against it.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_during(dir, Self::clone)
    }

    /// Runs `work` on the part in `dir`, and only then finishes checking its files. Whatever `work` reads is hashed on
    /// the way, so a file is read once and not twice. If a file is damaged, the result of `work` is dropped.
    ///
    /// `work` may meet any values, and must not let them out except through its result.
    pub fn open_during<T>(
        dir: impl AsRef<Path>,
        work: impl FnOnce(&Self) -> T,
    ) -> Result<T, Error> {
        let part = Self::open_unverified(dir.as_ref())?;
        let result = work(&part);
        part.verify().map(|()| result)
    }

    /// Within [`Self::open_during`], checks the files at once.
    pub fn verify(&self) -> Result<(), Error> {
        self.hashed_files().try_for_each(|(name, OpenFile { path, file, .. }, hasher)| {
            self.manifest().files[name].verify(path, file, hasher)
        })
    }

    /// Within [`Self::open_during`], hashes the files on the idle cores for as long as one thread `is_busy`.
    pub fn hash_while(&self, is_busy: impl Fn() -> bool + Sync) {
        for (_, open, hasher) in self.hashed_files() {
            // A block that cannot be read stays unhashed, so the final check reports it.
            let _ = hasher.hash_while(&open.file, &is_busy);
        }
    }

    fn hashed_files(&self) -> impl Iterator<Item = (&String, &OpenFile, &FileHasher)> {
        self.0.files.iter().map(|(name, open)| {
            (name, open, open.hasher.as_deref().expect("each file of a part has a hasher"))
        })
    }

    fn open_unverified(dir: &Path) -> Result<Self, Error> {
        let manifest = Manifest::read(dir)?;
        let mut files = BTreeMap::new();
        for (name, digest) in &manifest.files {
            let path = dir.join(name);
            let file = Arc::new(digest.open_unverified(&path)?);
            let hasher = Some(Arc::new(FileHasher::new(digest.size)));
            files.insert(name.clone(), OpenFile { path, file, size: digest.size, hasher });
        }
        Ok(Self(Arc::new(Contents { dir: dir.to_owned(), manifest, files })))
    }

    /// The part's folder.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// The part's description.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// `preprocessor`, `encoder`, or the kind of a head.
    pub fn kind(&self) -> &str {
        &self.manifest().kind
    }

    /// Refuses a part of any other kind.
    pub fn expect_kind(&self, expected: &str) -> Result<(), Error> {
        if self.kind() == expected {
            return Ok(());
        }
        let (expected, found) = (expected.to_owned(), self.kind().to_owned());
        Err(Error::WrongKind { dir: self.dir().to_owned(), expected, found })
    }

    /// The fingerprint of the preprocessor that an encoder expects.
    pub fn preprocessor_fingerprint(&self) -> Option<&str> {
        self.manifest().preprocessor_fingerprint.as_deref()
    }

    /// The part's settings.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.manifest().config).map_err(|cause| self.invalid_config(cause))
    }

    /// The settings of an encoder, checked for sense. Any other kind of part is refused.
    pub fn encoder_config(&self) -> Result<EncoderConfig, Error> {
        self.expect_kind(layout::ENCODER)?;
        let config: EncoderConfig = self.config()?;
        config.validate().map_err(|problem| self.invalid_config(problem))?;
        Ok(config)
    }

    /// The error for a `problem` with this part's settings.
    pub fn invalid_config(&self, problem: impl ToString) -> Error {
        let file = self.dir().join(layout::MANIFEST);
        Error::InvalidConfig { file, problem: problem.to_string() }
    }

    /// The whole of one of the part's files.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let file = self.file(name)?;
        if file.size > MAX_WHOLE_FILE_BYTES {
            return Err(Error::damaged(
                &file.path,
                format!("it is {}", limits::over(MAX_WHOLE_FILE_BYTES)),
            ));
        }
        let mut bytes = vec![0; file.size as usize];
        file.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// The part's weights, each read when it is asked for.
    pub fn weights(&self) -> Result<Weights, Error> {
        TensorFile::from_file(self.file(layout::WEIGHTS)?.clone()).map(Weights)
    }

    pub(crate) fn file(&self, name: &str) -> Result<&OpenFile, Error> {
        self.0.files.get(name).ok_or_else(|| {
            Error::damaged(&self.dir().join(layout::MANIFEST), format!("it lists no {name}"))
        })
    }
}

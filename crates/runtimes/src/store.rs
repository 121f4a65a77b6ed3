//! One runtime's folder in the cache.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use diptych_artifact::cache::{cache_root, lock_file};
use serde::{Deserialize, Serialize};

use crate::error::at;
use crate::wheel::Wheel;
use crate::{Runtime, RuntimeError};

const RECEIPT: &str = "receipt.json";

/// When a library's digest is computed again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// Only if it was written to since the install, which spares each start a gigabyte of reading.
    IfModified,
    Always,
}

/// What a library was when it was installed.
#[derive(Serialize, Deserialize)]
struct Record {
    size: u64,
    modified: SystemTime,
    blake3: String,
}

impl Record {
    fn of(file: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(file)?;
        let digest = blake3::Hasher::new().update_reader(File::open(file)?)?.finalize();
        Ok(Self {
            size: metadata.len(),
            modified: metadata.modified()?,
            blake3: digest.to_string(),
        })
    }

    fn verify(&self, file: &Path, check: Check) -> io::Result<()> {
        let metadata = fs::metadata(file)?;
        if metadata.len() != self.size {
            let cause = format!("it has {} bytes, not {}", metadata.len(), self.size);
            return Err(io::Error::other(cause));
        }
        let suspect = check == Check::Always || metadata.modified()? != self.modified;
        if suspect && Self::of(file)?.blake3 != self.blake3 {
            return Err(io::Error::other("its contents have changed"));
        }
        Ok(())
    }
}

/// The place of one pinned runtime.
pub(crate) struct Store {
    root: PathBuf,
    runtime: Runtime,
    wheels: Vec<Wheel>,
}

impl Store {
    pub fn new(root: PathBuf, runtime: Runtime) -> Self {
        Self { root, runtime, wheels: Wheel::pinned(runtime) }
    }

    pub fn for_runtime(runtime: Runtime) -> Result<Self, RuntimeError> {
        let cache = cache_root();
        let root = std::path::absolute(cache.join("runtimes")).map_err(at(&cache))?;
        Ok(Self::new(root, runtime))
    }

    /// The installed library, if there is one.
    pub fn find(&self, check: Check) -> Result<Option<PathBuf>, RuntimeError> {
        let folder = self.path("");
        if !folder.exists() {
            return Ok(None);
        }
        let damaged = |name: &str, cause: io::Error| RuntimeError::Damaged {
            runtime: self.runtime,
            file: folder.join(name),
            cause: cause.to_string(),
            source: cause,
        };
        let receipt: BTreeMap<String, Record> = fs::read(folder.join(RECEIPT))
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(|cause| damaged(RECEIPT, cause))?;
        if let Some(library) =
            self.runtime.libraries().iter().find(|&&library| !receipt.contains_key(library))
        {
            return Err(damaged(RECEIPT, io::Error::other(format!("it omits {library}"))));
        }
        for (name, record) in &receipt {
            record.verify(&folder.join(name), check).map_err(|cause| damaged(name, cause))?;
        }
        Ok(Some(self.library()))
    }

    /// Installs the wheels that `download` puts in the folder it is given, unless that has been done.
    pub fn install(
        &self,
        download: impl Fn(Runtime, &Wheel, &Path) -> Result<PathBuf, RuntimeError>,
    ) -> Result<PathBuf, RuntimeError> {
        let _lock = self.lock()?;
        match self.find(Check::Always) {
            Ok(Some(library)) => return Ok(library),
            Ok(None) => {}
            Err(RuntimeError::Damaged { file, cause, .. }) => {
                log::warn!("{} is damaged and will be replaced: {cause}", file.display());
            }
            Err(error) => return Err(error),
        }
        let [package, version, ..] = self.wheels[0].name_parts();
        let megabytes: u32 = self.wheels.iter().map(|wheel| wheel.megabytes).sum();
        let root = self.root.display();
        log::info!("installing {package} {version} into {root}, once: a {megabytes} MB download");
        if let Some(terms) = self.runtime.terms() {
            log::info!("{terms}");
        }
        self.with_scratch(|scratch| {
            self.replace(|wheel| download(self.runtime, wheel, scratch), scratch)
        })
    }

    /// Installs from a wheel, or from a folder of wheels. Companions lie beside the runtime's own.
    pub fn install_from(&self, source: &Path) -> Result<PathBuf, RuntimeError> {
        let locate = |wheel: &Wheel| match source.parent() {
            _ if source.is_dir() => wheel_in(source, wheel),
            Some(folder) if wheel.file_name != self.wheels[0].file_name => {
                wheel_in(&Path::new(".").join(folder), wheel)
            }
            _ => Ok(source.to_owned()),
        };
        self.wheels.iter().try_for_each(|wheel| locate(wheel).map(drop))?;
        let _lock = self.lock()?;
        self.with_scratch(|scratch| self.replace(locate, scratch))
    }

    /// Builds the whole install in `scratch`, and only then moves it into place.
    fn replace(
        &self,
        obtain: impl Fn(&Wheel) -> Result<PathBuf, RuntimeError>,
        scratch: &Path,
    ) -> Result<PathBuf, RuntimeError> {
        let staged = scratch.join("new");
        let mut receipt = BTreeMap::new();
        for (index, wheel) in self.wheels.iter().enumerate() {
            let file = obtain(wheel)?;
            wheel.verify(&file)?;
            let members = match index {
                0 => self.runtime.libraries().iter().map(ToString::to_string).collect(),
                _ => wheel.nvidia_members(&file)?,
            };
            if members.is_empty() {
                return Err(wheel.bad(&file, "it holds none of NVIDIA's libraries".into()));
            }
            for member in members {
                let path = wheel.unpack(&file, &member, &staged)?;
                receipt.insert(member, Record::of(&path).map_err(at(&path))?);
            }
        }
        let path = staged.join(RECEIPT);
        serde_json::to_vec_pretty(&receipt)
            .map_err(io::Error::from)
            .and_then(|json| fs::write(&path, json))
            .map_err(at(&path))?;

        let folder = self.path("");
        if folder.exists() {
            fs::rename(&folder, scratch.join("old")).map_err(at(&folder))?;
        }
        fs::rename(&staged, &folder).map_err(at(&folder))?;
        Ok(self.library())
    }

    /// The scratch folder has a fixed name, so the lock's next holder clears what a killed one left.
    fn with_scratch<T>(
        &self,
        work: impl FnOnce(&Path) -> Result<T, RuntimeError>,
    ) -> Result<T, RuntimeError> {
        let scratch = self.path(".partial");
        if scratch.exists() {
            fs::remove_dir_all(&scratch).map_err(at(&scratch))?;
        }
        fs::create_dir(&scratch).map_err(at(&scratch))?;
        let result = work(&scratch);
        if let Err(error) = fs::remove_dir_all(&scratch) {
            log::warn!("{} could not be removed: {error}", scratch.display());
        }
        result
    }

    /// Holds off other installers until the file is closed, which a crash also does.
    fn lock(&self) -> Result<File, RuntimeError> {
        let path = self.path(".lock");
        lock_file(&path, format_args!("another install of {}", self.runtime)).map_err(at(&path))
    }

    fn library(&self) -> PathBuf {
        self.path("").join(self.runtime.libraries()[0])
    }

    fn path(&self, suffix: &str) -> PathBuf {
        let [_, version, ..] = self.wheels[0].name_parts();
        self.root.join(format!("{}-{version}{suffix}", self.runtime))
    }
}

/// The pinned wheel in `folder`, or else another of its package.
fn wheel_in(folder: &Path, wheel: &Wheel) -> Result<PathBuf, RuntimeError> {
    let (pinned, prefix) = (folder.join(wheel.file_name), format!("{}-", wheel.name_parts()[0]));
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    match names.filter(|name| name.starts_with(&prefix) && name.ends_with(".whl")).max() {
        _ if pinned.exists() => Ok(pinned),
        Some(other) => Ok(folder.join(other)),
        None => Err(wheel.bad(&pinned, "the runtime needs this wheel, and it is not there".into())),
    }
}

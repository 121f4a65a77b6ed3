//! What a handle names, present on this machine but not yet converted.

use std::fs;
use std::path::Path;

use diptych_artifact::layout::{ENCODER, PREPROCESSOR};
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{ModelWriter, PartWriter};
use serde_json::Value;
use tempfile::TempDir;

use crate::cache::LockedEntry;
use crate::download::{self, Client, Expected, RepoFiles, Settings};
use crate::handle::Handle;
use crate::import::{self, Files, Plan};
use crate::local::LocalFiles;
use crate::{Error, ModelFolder, archive, tokenizer_import};

/// How much of a model is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Model,
    Preprocessor,
}

pub(crate) struct Original {
    contents: Contents,
    /// Holds the contents of an archive.
    unpacked: Option<TempDir>,
}

enum Contents {
    Ours(ModelFolder),
    HuggingFace(Box<dyn Files>),
}

impl Original {
    /// Fetches or unpacks the original, and lends it to `work`.
    pub fn with<T>(
        settings: &Settings,
        handle: &Handle,
        entry: &LockedEntry,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut original = Self::open(settings, handle, entry)?;
        let error = match work(&mut original) {
            Err(error) if error.rejects_model() => error,
            result => return result,
        };
        // Its publisher may mend a model that was refused, so the next load must ask again.
        if !settings.offline && !entry.has_conversion() {
            match handle {
                Handle::Repo(_) => RepoFiles::forget(entry),
                _ => drop(fs::remove_dir_all(entry.downloads())),
            }
        }
        Err(match &original.unpacked {
            Some(dir) => Error::InArchive {
                archive: handle.to_string(),
                unpacked_at: dir.path().to_owned(),
                cause: Box::new(error),
            },
            None => error,
        })
    }

    fn open(settings: &Settings, handle: &Handle, entry: &LockedEntry) -> Result<Self, Error> {
        let name = handle.to_string();
        match handle {
            Handle::Folder(dir) => Self::in_folder(&name, dir),
            Handle::Archive(archive) => Self::in_archive(settings, &name, archive, entry),
            Handle::Url(url) => Self::at_url(settings, &name, url, entry),
            Handle::Repo(repo) => {
                let files = Box::new(RepoFiles::open(settings, repo, entry)?);
                Ok(Self { contents: Contents::HuggingFace(files), unpacked: None })
            }
        }
    }

    pub fn in_folder(name: &str, dir: &Path) -> Result<Self, Error> {
        let contents = match ModelFolder::discover(name, dir)? {
            Some(model) => Contents::Ours(model),
            None => Contents::HuggingFace(Box::new(LocalFiles::new(dir))),
        };
        Ok(Self { contents, unpacked: None })
    }

    fn in_archive(
        settings: &Settings,
        name: &str,
        archive: &Path,
        entry: &LockedEntry,
    ) -> Result<Self, Error> {
        let scratch = entry.scratch()?;
        let dir = archive::unpack(archive, name, scratch.path(), settings.size_limit)?;
        Ok(Self { unpacked: Some(scratch), ..Self::in_folder(name, &dir)? })
    }

    /// A plain server announces no digest, so the archive's own checksum verifies it.
    fn at_url(
        settings: &Settings,
        name: &str,
        url: &str,
        entry: &LockedEntry,
    ) -> Result<Self, Error> {
        let archive = entry.downloads().join("model.tar.gz");
        let mut state = "missing";
        if archive.exists() {
            match Self::in_archive(settings, name, &archive, entry) {
                Err(Error::Archive { .. }) => state = "damaged",
                result => return result,
            }
        }
        if settings.offline {
            return Err(Error::Offline { file: archive, state });
        }
        download::download(&Client::new(settings), url, name, &Expected::default(), &archive)?;
        let result = Self::in_archive(settings, name, &archive, entry);
        if let Err(Error::Archive { .. }) = result {
            fs::remove_file(&archive).map_err(Error::cache(&archive))?;
        }
        result
    }

    /// Writes what the cache keeps for `scope`.
    pub fn convert(&mut self, scope: Scope, out: &ModelWriter) -> Result<(), Error> {
        match (&mut self.contents, scope) {
            (_, Scope::Preprocessor) => {
                Ok(self.preprocessor(&Value::Null)?.write(out.preprocessor_dir())?)
            }
            (Contents::Ours(model), Scope::Model) => copy_parts(model, model.places(), out),
            (Contents::HuggingFace(files), Scope::Model) => {
                Plan::fetch(&mut **files)?.write(None, out)
            }
        }
    }

    /// Writes a whole model. `offered` is a preprocessor that the user named.
    pub fn import(
        &mut self,
        offered: Option<PreprocessorFiles>,
        out: &ModelWriter,
    ) -> Result<(), Error> {
        let model = match &mut self.contents {
            Contents::HuggingFace(files) => return Plan::fetch(&mut **files)?.write(offered, out),
            Contents::Ours(model) => model,
        };
        let encoder = model.part(ENCODER)?;
        let preprocessor = match offered {
            Some(offered) => offered,
            None => PreprocessorFiles::read(&model.preprocessor()?)?,
        };
        if encoder.preprocessor_fingerprint() != Some(&preprocessor.fingerprint()) {
            return Err(Error::other_fingerprint(encoder.dir()));
        }
        preprocessor.write(out.preprocessor_dir())?;
        copy_parts(model, model.places().filter(|place| *place != PREPROCESSOR), out)
    }

    /// The model's `config.json`, or null if it has none.
    pub fn hugging_face_config(&mut self) -> Result<Value, Error> {
        match &mut self.contents {
            Contents::Ours(_) => Ok(Value::Null),
            Contents::HuggingFace(files) => import::fetch_config(&mut **files),
        }
    }

    /// The preprocessor. `model_config` stands in if a tokenizer comes with no `config.json`.
    pub fn preprocessor(&mut self, model_config: &Value) -> Result<PreprocessorFiles, Error> {
        match &mut self.contents {
            Contents::Ours(model) => Ok(PreprocessorFiles::read(&model.preprocessor()?)?),
            Contents::HuggingFace(files) => {
                let own_config = import::fetch_tokenizer(&mut **files)?;
                let config = if own_config.is_null() { model_config } else { &own_config };
                Ok(tokenizer_import::import(files.dir(), config)?)
            }
        }
    }
}

fn copy_parts<'a>(
    model: &ModelFolder,
    places: impl Iterator<Item = &'a str>,
    out: &ModelWriter,
) -> Result<(), Error> {
    for place in places {
        let dir = match place.split_once('/') {
            Some((_, head)) => out.head_dir(head)?,
            None if place == ENCODER => out.encoder_dir(),
            None => out.preprocessor_dir(),
        };
        PartWriter::copy(&model.part(place)?, dir)?;
    }
    Ok(())
}

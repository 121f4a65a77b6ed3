//! What a handle names, present on this machine but not yet converted.

use std::fs;
use std::path::Path;

use diptych_artifact::layout::{ADAPTER, ENCODER, PREPROCESSOR};
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{Error as ArtifactError, ModelWriter, PartWriter};
use serde_json::Value;
use tempfile::TempDir;

use super::files::{LocalFiles, Scope};
use super::naming;
use crate::fetch::cache::LockedEntry;
use crate::fetch::download::{RepoFiles, Settings};
use crate::fetch::handle::Handle;
use crate::fetch::unpacked::Unpacked;
use crate::import::{Choices, ConfigFile, Files, Plan, SavedModels};
use crate::{Error, ModelFolder, foreign, tokenizer_import};

pub(crate) struct Original {
    contents: Contents,
    /// Holds the contents of an archive.
    unpacked: Option<TempDir>,
}

enum Contents {
    Ours(ModelFolder),
    /// A checkpoint of transformers, or of Google's BERT.
    Checkpoint(Box<dyn Files>),
    SavedModels(SavedModels),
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
            Err(error) if rejects_model(&error) => error,
            result => return result,
        };
        if matches!(error, Error::NoWeights { .. }) && RepoFiles::absences_are_doubtful(entry) {
            log::warn!(
                "the server answered 404 for the weights of {handle}, and did not say that the model has \
                 none; a mirror or a proxy may lack them"
            );
        }
        // Its publisher may fix a model that was refused, so the next load must ask again.
        let needs_only_an_option = matches!(error, Error::UnknownCasing { .. });
        if !needs_only_an_option && !settings.offline && !entry.has_conversion() {
            match handle {
                Handle::Repo(_) => RepoFiles::forget(entry),
                _ => drop(fs::remove_dir_all(entry.downloads())),
            }
        }
        Err(match (&original.unpacked, handle) {
            (Some(dir), _) => Error::InArchive {
                archive: handle.to_string(),
                unpacked_at: dir.path().to_owned(),
                cause: Box::new(error),
            },
            (None, Handle::Repo(_)) => naming::with_handle(error, &entry.downloads(), handle),
            (None, _) => naming::in_folder(handle)(error),
        })
    }

    fn open(settings: &Settings, handle: &Handle, entry: &LockedEntry) -> Result<Self, Error> {
        let name = handle.to_string();
        match handle {
            Handle::Folder { dir, .. } => Self::in_folder(&name, dir),
            Handle::Archive(archive) => {
                let Unpacked { scratch, dir } = Unpacked::fetch(settings, archive, entry)?;
                Ok(Self { unpacked: Some(scratch), ..Self::in_folder(&name, &dir)? })
            }
            Handle::Repo(repo) => {
                let probes =
                    [&[foreign::CONFIG][..], tokenizer_import::FILES, &[foreign::MODULES]].concat();
                let files = Box::new(RepoFiles::open(settings, repo, entry, &probes)?);
                Ok(Self { contents: Contents::Checkpoint(files), unpacked: None })
            }
        }
    }

    pub fn in_folder(name: &str, dir: &Path) -> Result<Self, Error> {
        let contents = match ModelFolder::discover(name, dir)? {
            Some(model) => Contents::Ours(model),
            None if let Some(models) = SavedModels::find(dir) => Contents::SavedModels(models),
            None => Contents::Checkpoint(Box::new(LocalFiles::new(dir))),
        };
        Ok(Self { contents, unpacked: None })
    }

    /// Checks as much as needs no conversion: our parts' digests, or that a checkpoint has its files.
    pub fn verify(&mut self) -> Result<(), Error> {
        match &mut self.contents {
            Contents::Ours(model) => model.verified().map(drop),
            Contents::Checkpoint(files) => Plan::fetch(&mut **files).map(drop),
            Contents::SavedModels(_) => Ok(()),
        }
    }

    /// Writes what the cache keeps for `scope`.
    pub fn convert(&mut self, scope: Scope, out: &ModelWriter) -> Result<(), Error> {
        match (&mut self.contents, scope) {
            (_, Scope::Preprocessor) => {
                Ok(self.preprocessor(&Value::Null, None)?.write(out.preprocessor_dir())?)
            }
            (Contents::Ours(model), Scope::Model) => copy_parts(model, |_| true, out),
            (Contents::Checkpoint(files), Scope::Model) => {
                Plan::fetch(&mut **files)?.write(Choices::default(), out)
            }
            (Contents::SavedModels(models), Scope::Model) => {
                models.write(Choices::default(), out).map(drop)
            }
        }
    }

    /// Writes a whole model, which the user knows as `name`.
    pub fn import(&mut self, name: &str, choices: Choices, out: &ModelWriter) -> Result<(), Error> {
        match &mut self.contents {
            Contents::Ours(model) => {
                let encoder = model.part(ENCODER)?;
                let own = || Ok(PreprocessorFiles::read(&model.preprocessor()?)?);
                let preprocessor = choices.for_fingerprint(
                    encoder.dir(),
                    encoder.preprocessor_fingerprint(),
                    own,
                )?;
                preprocessor.write(out.preprocessor_dir())?;
                copy_parts(model, |place| place != PREPROCESSOR, out)
            }
            Contents::Checkpoint(files) => Plan::fetch(&mut **files)?.write(choices, out),
            Contents::SavedModels(models) => {
                models.write(choices, out)?.then_some(()).ok_or_else(|| Error::MissingPart {
                    handle: name.to_owned(),
                    wanted: ENCODER.into(),
                    present: vec![PREPROCESSOR.into()],
                    remedy: "name the encoder first, and this one with --preprocessor (`ImportOptions::preprocessor` in Rust)",
                })
            }
        }
    }

    /// Its files, if it is neither Diptych's nor a SavedModel.
    pub fn checkpoint_files(&mut self) -> Option<&mut dyn Files> {
        match &mut self.contents {
            Contents::Checkpoint(files) => Some(&mut **files),
            Contents::Ours(_) | Contents::SavedModels(_) => None,
        }
    }

    /// Whether this is a tokenizer's files with no `config.json`.
    pub fn lacks_config(&mut self) -> Result<bool, Error> {
        Ok(matches!(self.contents, Contents::Checkpoint(_))
            && self.hugging_face_config()?.is_null())
    }

    /// The model's `config.json`, or null if it has none.
    pub fn hugging_face_config(&mut self) -> Result<Value, Error> {
        match &mut self.contents {
            Contents::Checkpoint(files) => Ok(ConfigFile::fetch(&mut **files)?.json),
            Contents::Ours(_) | Contents::SavedModels(_) => Ok(Value::Null),
        }
    }

    /// The preprocessor. `model_config` and `lower_case` stand in for what a tokenizer's own files do not say.
    pub fn preprocessor(
        &mut self,
        model_config: &Value,
        lower_case: Option<bool>,
    ) -> Result<PreprocessorFiles, Error> {
        match &mut self.contents {
            Contents::Ours(model) => Ok(PreprocessorFiles::read(&model.preprocessor()?)?),
            Contents::Checkpoint(files) => {
                let mut config = ConfigFile::fetch_with_tokenizer(&mut **files)?;
                if config.json.is_null() {
                    config.json = model_config.clone();
                }
                config.preprocessor(lower_case)
            }
            Contents::SavedModels(models) => models.preprocessor(lower_case),
        }
    }
}

fn copy_parts(
    model: &ModelFolder,
    is_wanted: fn(&str) -> bool,
    out: &ModelWriter,
) -> Result<(), Error> {
    for (place, _) in model.places().filter(|(place, _)| is_wanted(place)) {
        let dir = match place.split_once('/') {
            Some((_, head)) => out.head_dir(head)?,
            None if place == ENCODER => out.encoder_dir(),
            None if place == ADAPTER => out.adapter_dir(),
            None => out.preprocessor_dir(),
        };
        PartWriter::copy(&model.part(place)?, dir)?;
    }
    Ok(())
}

/// Whether the fault lies in a model's files, so that only new files can fix it.
fn rejects_model(error: &Error) -> bool {
    !matches!(
        error,
        Error::Artifact(ArtifactError::Io { .. } | ArtifactError::Occupied { .. })
            | Error::Download { .. }
            | Error::Offline { .. }
            | Error::Cache { .. }
    )
}

//! A hub's settings, and all that can be done with a handle.

use std::path::{Path, PathBuf};
use std::time::Duration;

use diptych_artifact::cache::cache_root;
use diptych_artifact::{ModelWriter, Part, StagedDir};
use serde_json::Value;

use super::adapted::Adapted;
use super::conversion::Conversion;
use super::files::{Scope, stamp};
use super::finder::Finder;
use super::original::Original;
use super::{ImportOptions, Inspection};
use crate::fetch::cache::{self, CachedModel, Entry};
use crate::fetch::download::Settings;
use crate::fetch::handle::Handle;
use crate::fetch::{archive, unpacked};
use crate::import::Choices;
use crate::{Error, ModelFolder};

/// Turns handles into models.
///
/// A handle is a folder (Diptych's, one of its parts, a checkpoint of transformers or of Google's
/// BERT, a PEFT adapter, or a SavedModel of TF Hub), an archive of one, the URL of such an archive, or
/// `org/name[/subfolder][@revision]` on huggingface.co. All but Diptych's own folders are converted once, into the cache.
#[derive(Clone, Debug)]
pub struct Hub {
    cache: PathBuf,
    settings: Settings,
    offline: bool,
}

impl Default for Hub {
    fn default() -> Self {
        Self::new()
    }
}

impl Hub {
    /// A hub set up from `DIPTYCH_CACHE` and from Hugging Face's environment variables.
    pub fn new() -> Self {
        Self { cache: cache_root(), settings: Settings::from_environment(), offline: false }
    }

    /// Forbids requests. `HF_HUB_OFFLINE=1` does too, whatever is set here.
    pub fn offline(mut self, offline: bool) -> Self {
        self.offline = offline;
        self
    }

    /// Keeps downloaded and converted models in `dir`.
    pub fn cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cache = dir.into();
        self
    }

    /// Asks the hub at `endpoint` for models, with `token` in place of the environment's.
    pub fn endpoint(mut self, endpoint: &str, token: Option<&str>) -> Self {
        self.settings.endpoint = endpoint.to_owned();
        self.settings.token = token.map(str::to_owned);
        self
    }

    /// Looks in `dir` for files that Hugging Face's clients have downloaded.
    pub fn hugging_face_cache(mut self, dir: impl Into<PathBuf>) -> Self {
        self.settings.hf_caches = vec![dir.into()];
        self
    }

    /// Refuses an archive of more than `bytes`, packed or unpacked. The default is 16 GiB.
    pub fn size_limit(mut self, bytes: u64) -> Self {
        self.settings.size_limit = bytes;
        self
    }

    /// Sets how long a server may stay silent. The default is `HF_HUB_DOWNLOAD_TIMEOUT`, or 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        (self.settings.timeout, self.settings.head_timeout) = (timeout, None);
        self
    }

    /// Sets the wait before the first retry of a request, which doubles with each. The default is 250 ms.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.settings.retry_delay = delay;
        self
    }

    /// Whether requests are forbidden, here or by the environment.
    pub fn is_offline(&self) -> bool {
        self.offline || self.settings.offline
    }

    /// Saves the model that `handle` names as the folder `out`, which must be absent or empty.
    ///
    /// `preprocessor` names one for a checkpoint that lacks its own, and is refused if it does not
    /// match the encoder.
    pub fn import(
        &self,
        handle: impl AsRef<Path>,
        preprocessor: Option<&Path>,
        out: impl AsRef<Path>,
    ) -> Result<(), Error> {
        let options = ImportOptions {
            preprocessor: preprocessor.map(Path::to_owned),
            ..ImportOptions::new()
        };
        self.import_with(handle, &options, out)
    }

    /// Like [`import`](Self::import), with every option.
    pub fn import_with(
        &self,
        handle: impl AsRef<Path>,
        options: &ImportOptions,
        out: impl AsRef<Path>,
    ) -> Result<(), Error> {
        StagedDir::check_vacant(out.as_ref())?;
        let finder = self.finder();
        let (handle, lower_case) = (finder.parse(handle.as_ref())?, options.lower_case);
        let offered = options.preprocessor.as_ref().map(|other| {
            let other = finder.parse(other)?;
            // An archive is unpacked anew for each look, so the model is asked only if the tokenizer needs it.
            let config = match finder.with_original(&other, Original::lacks_config)? {
                true => finder.with_original(&handle, Original::hugging_face_config)?,
                false => Value::Null,
            };
            finder.with_original(&other, |other| other.preprocessor(&config, lower_case))
        });
        let choices = Choices { preprocessor: offered.transpose()?, lower_case };
        finder.with_original(&handle, |original| {
            let (model, name) = (ModelWriter::create(out)?, handle.to_string());
            match Adapted::of(original, &handle, options.base.as_deref(), &finder)? {
                Some(adapted) => adapted.write(Scope::Model, choices, &model)?,
                None if options.base.is_some() => {
                    let what = "a base for a model that has its own weights".into();
                    return Err(Error::Unsupported {
                        file: name.into(),
                        what,
                        remedy: "give --base only with a PEFT adapter",
                    });
                }
                None => original.import(&name, choices, &model)?,
            }
            Ok(model.finish()?)
        })
    }

    /// Packs a model's `folder`, of any format, into the `.tar.gz` file `out`, and gives that file's SHA-256.
    ///
    /// Any web server can serve the archive, and its URL is then a handle. With `#sha256=DIGEST` at its end, the URL
    /// accepts no other bytes. Hidden files are left out and links are followed. The same files give the same archive.
    pub fn pack(&self, folder: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<String, Error> {
        let dir = folder.as_ref();
        if !dir.is_dir() {
            let remedy = "name a model's folder, such as one that `diptych import` made";
            return Err(Error::Pack {
                dir: dir.to_owned(),
                problem: "it is not a folder".into(),
                remedy,
            });
        }
        Original::in_folder(&dir.display().to_string(), dir)?.verify()?;
        archive::pack(dir, out.as_ref())
    }

    /// Describes the model that `handle` names. Damage is reported, and is not repaired.
    pub fn inspect(&self, handle: impl AsRef<Path>) -> Result<Inspection, Error> {
        // An inspection opens the parts by itself, so it starts no repair.
        fetch_parts(self, handle, |model| Ok(Inspection::of(model)))
    }

    /// The models in the cache, sorted by handle.
    pub fn cached_models(&self) -> Result<Vec<CachedModel>, Error> {
        cache::models(&self.cache)
    }

    /// The folder for the packed weights of `part`, if that is in the cache. It goes when the model is removed.
    #[doc(hidden)]
    pub fn packed_weights_dir(&self, part: &diptych_artifact::Part) -> Option<PathBuf> {
        cache::entry_of(&self.cache, part.dir()).map(|entry| entry.join("packed"))
    }

    /// The examples that training jobs have left in the cache, as one entry with the handle `training-examples`.
    pub fn cached_examples(&self) -> Option<CachedModel> {
        cache::Group::EXAMPLES.entry(&self.cache)
    }

    /// The programs that the pjrt engine has left in the cache, as one entry with the handle `compiled-programs`.
    pub fn cached_programs(&self) -> Option<CachedModel> {
        cache::Group::PROGRAMS.entry(&self.cache)
    }

    /// Removes a model from the cache, so that the next load fetches its latest version. The handles
    /// `training-examples` and `compiled-programs` remove those.
    pub fn remove_cached(&self, handle: impl AsRef<Path>) -> Result<CachedModel, Error> {
        cache::remove(&self.cache, handle.as_ref())
    }

    fn finder(&self) -> Finder {
        Finder {
            cache: self.cache.clone(),
            settings: Settings { offline: self.is_offline(), ..self.settings.clone() },
        }
    }

    fn conversion(&self, handle: Handle, scope: Scope) -> Result<Conversion, Error> {
        Conversion::new(self.finder(), handle, scope)
    }
}

// These serve Diptych's other crates. They are not methods, so that the facade does not export them.

/// Runs `open` on the model that `handle` names, after downloading and converting it unless the cache has it.
///
/// `open` should open every part that the caller needs. If one is damaged and the model is in the cache, the
/// model is repaired, which may download it again, and `open` runs once more.
pub fn fetch_parts<T, E: From<Error>>(
    hub: &Hub,
    handle: impl AsRef<Path>,
    mut open: impl FnMut(&ModelFolder) -> Result<T, E>,
) -> Result<T, E> {
    let handle = hub.finder().parse(handle.as_ref())?;
    match own_folder(&handle)? {
        Some(model) => open(&model),
        None => hub.conversion(handle, Scope::Model)?.fetch_parts(open),
    }
}

/// The preprocessor of the model that `handle` names. Unless the model comes as an archive, its
/// weights are not fetched and need not exist.
pub fn fetch_preprocessor(hub: &Hub, handle: impl AsRef<Path>) -> Result<Part, Error> {
    let handle = hub.finder().parse(handle.as_ref())?;
    if let Some(model) = own_folder(&handle)? {
        return model.preprocessor();
    }
    let conversion = match hub.conversion(handle.clone(), Scope::Model) {
        Ok(whole) if whole.cached().is_some() => whole,
        _ => hub.conversion(handle, Scope::Preprocessor)?,
    };
    conversion.fetch_parts(ModelFolder::preprocessor)
}

/// The folder that `handle` names, unconverted. An archive is unpacked into the cache, and verified on each use.
pub fn fetch_unpacked(hub: &Hub, handle: impl AsRef<Path>) -> Result<PathBuf, Error> {
    match &hub.finder().parse_url(handle.as_ref())? {
        Handle::Folder { dir, .. } => Ok(dir.clone()),
        handle @ Handle::Archive(archive) => {
            let (entry, stamp) = (Entry::of(&hub.cache, handle), stamp(handle, Scope::Model)?);
            unpacked::keep_unpacked(&hub.finder().settings, archive, &entry, &stamp)
        }
        Handle::Repo(repo) => Err(repo.not_found(
            "a SavedModel is not fetched by its name on huggingface.co",
            "name its folder, an archive of that, or the archive's URL",
        )),
    }
}

fn own_folder(handle: &Handle) -> Result<Option<ModelFolder>, Error> {
    match handle {
        Handle::Folder { dir, .. } => ModelFolder::discover(&handle.to_string(), dir),
        _ => Ok(None),
    }
}

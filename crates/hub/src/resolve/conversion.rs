//! A foreign model in Diptych's format: made once, and again whenever it is found damaged.

use std::fs;
use std::path::PathBuf;

use diptych_artifact::{FORMAT_VERSION, ModelWriter, Part};
use serde::{Deserialize, Serialize};

use super::adapted::Adapted;
use super::files::{Scope, stamp};
use super::finder::Finder;
use super::naming;
use super::original::Original;
use crate::fetch::cache::{Entry, LockedEntry, record};

use crate::fetch::handle::Handle;
use crate::import::{CONVERTER_VERSION, Choices, warnings};
use crate::{Error, ModelFolder};

/// Lists a conversion's parts, so that the loss of a whole folder is noticed.
const PARTS: &str = "parts.json";

/// What is in [`PARTS`].
#[derive(Serialize, Deserialize)]
struct Record {
    parts: Vec<String>,
    /// What the import warned of.
    warnings: Vec<String>,
}

pub(crate) struct Conversion {
    finder: Finder,
    handle: Handle,
    scope: Scope,
    entry: Entry,
    /// Changes whenever a local original does.
    stamp: String,
}

impl Conversion {
    pub fn new(finder: Finder, handle: Handle, scope: Scope) -> Result<Self, Error> {
        let stamp = stamp(&handle, scope).map_err(naming::in_folder(&handle))?;
        Ok(Self { entry: Entry::of(&finder.cache, &handle), finder, handle, scope, stamp })
    }

    /// The converted model, if the cache has it. This takes no lock and makes no request.
    pub fn cached(&self) -> Option<ModelFolder> {
        let places = self.record()?.parts;
        let dir = self.dir();
        let parts = places.into_iter().map(|place| (place.clone(), dir.join(place))).collect();
        Some(ModelFolder::new(&self.handle.to_string(), &dir, parts))
    }

    /// The converted model, which is fetched and converted unless the cache has it. No part is verified.
    fn fetch(&self) -> Result<ModelFolder, Error> {
        if let Some(model) = self.cached() {
            return Ok(model);
        }
        let entry = self.entry.lock()?;
        // Another process may have done the work while we waited.
        if self.cached().is_none() {
            let list = self.dir().join(PARTS);
            self.make(
                &entry,
                self.dir().exists().then(|| format!("{} is damaged", list.display())),
            )?;
        }
        self.cached().ok_or_else(|| Error::cache(&self.dir())(std::io::ErrorKind::NotFound.into()))
    }

    /// Runs `open` on the converted model. If that meets a damaged part, it repairs the model and runs `open` again.
    pub fn fetch_parts<T, E: From<Error>>(
        &self,
        mut open: impl FnMut(&ModelFolder) -> Result<T, E>,
    ) -> Result<T, E> {
        let model = self.fetch()?;
        for warning in self.record().iter().flat_map(|record| &record.warnings) {
            log::warn!("{}: {warning}", self.handle);
        }
        let opened = open(&model);
        let Some(part) = model.damaged_part() else { return opened };
        let entry = self.entry.lock()?;
        // Another process may have repaired it while we waited.
        if let Err(damage) = Part::open(part) {
            self.make(&entry, Some(diptych_error::reason(&damage)))?;
        }
        drop(entry);
        open(&self.fetch()?)
    }

    /// Converts the original: for the first time, or to repair the given `damage`.
    fn make(&self, entry: &LockedEntry, damage: Option<String>) -> Result<(), Error> {
        damage.iter().for_each(|damage| log::warn!("{damage}; restoring it from {}", self.handle));
        self.convert(entry).map_err(Error::unrepaired(damage))
    }

    fn convert(&self, entry: &LockedEntry) -> Result<(), Error> {
        let scratch = entry.scratch()?;
        let fresh = scratch.path().join("model");
        let model = ModelWriter::create(&fresh)?;
        let (converted, warnings) = warnings::collect(|| {
            Original::with(&self.finder.settings, &self.handle, entry, |from| {
                // An adapter's own tokenizer files do not say what model they are for.
                let may_need_base = self.scope == Scope::Model || from.lacks_config()?;
                if may_need_base
                    && let Some(adapted) = Adapted::of(from, &self.handle, None, &self.finder)?
                {
                    return adapted.write(self.scope, Choices::default(), &model);
                }
                from.convert(self.scope, &model)
            })
        });
        converted?;
        if stamp(&self.handle, self.scope)? != self.stamp {
            let original = self.handle.to_string();
            return Err(Error::invalid_checkpoint(original.as_ref(), "it changed while in use"));
        }
        model.finish()?;
        let parts = ModelFolder::discover("", &fresh)?.ok_or_else(|| Error::not_a_model(&fresh))?;
        let parts = parts.places().map(|(place, _)| place.to_owned()).collect();
        record::write(&fresh.join(PARTS), &Record { parts, warnings })?;

        // Any earlier conversion is damaged, or was made from files that have since changed.
        entry.remove_where(|name| name.starts_with(&self.stem()))?;
        fs::rename(&fresh, self.dir()).map_err(Error::cache(&self.dir()))
    }

    fn record(&self) -> Option<Record> {
        record::read(&self.dir().join(PARTS))
    }

    /// What the names of this converter's conversions begin with.
    fn stem(&self) -> String {
        let scope = match self.scope {
            Scope::Model => "model",
            Scope::Preprocessor => "preprocessor",
        };
        format!("{scope}-v{FORMAT_VERSION}.{CONVERTER_VERSION}-")
    }

    fn dir(&self) -> PathBuf {
        self.entry.dir().join(self.stem() + &self.stamp)
    }
}

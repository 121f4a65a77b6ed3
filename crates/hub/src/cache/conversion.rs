//! A foreign model in Diptych's format: made once, and again whenever it is found damaged.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::{FORMAT_VERSION, ModelWriter, Part};

use super::{Entry, LockedEntry, record};
use crate::download::Settings;
use crate::error::headline;
use crate::handle::Handle;
use crate::import::CONVERTER_VERSION;
use crate::original::{Original, Scope};
use crate::{Error, ModelFolder, local};

/// Lists a conversion's parts, so that the loss of a whole folder is noticed.
const PARTS: &str = "parts.json";

#[derive(Clone)]
pub(crate) struct Conversion {
    settings: Settings,
    handle: Handle,
    scope: Scope,
    entry: Entry,
    /// Changes whenever a local original does.
    stamp: String,
}

impl Conversion {
    pub fn new(
        root: &Path,
        settings: Settings,
        handle: Handle,
        scope: Scope,
    ) -> Result<Self, Error> {
        let stamp = local::stamp(&handle, scope)?;
        Ok(Self { settings, entry: Entry::of(root, &handle), handle, scope, stamp })
    }

    /// The converted model, if the cache has it. This takes no lock and makes no request.
    pub fn cached(&self) -> Option<ModelFolder> {
        let places: Vec<String> = record::read(&self.dir().join(PARTS))?;
        let dir = self.dir();
        let parts = places.into_iter().map(|place| (place.clone(), dir.join(place))).collect();
        let conversion = self.clone();
        let repair = Box::new(move |part: &Path| conversion.repair(part));
        Some(ModelFolder::new(&self.handle.to_string(), &dir, parts, Some(repair)))
    }

    pub fn get(&self) -> Result<ModelFolder, Error> {
        if let Some(model) = self.cached() {
            return Ok(model);
        }
        let entry = self.entry.lock()?;
        // Another process may have done the work while we waited.
        if let Some(model) = self.cached() {
            return Ok(model);
        }
        if self.dir().exists() {
            self.remake(&entry, format!("{} is damaged", self.dir().join(PARTS).display()))?;
        } else {
            self.make(&entry)?;
        }
        self.cached().ok_or_else(|| Error::cache(&self.dir())(std::io::ErrorKind::NotFound.into()))
    }

    fn repair(&self, part: &Path) -> Result<Part, Error> {
        let entry = self.entry.lock()?;
        match Part::open(part) {
            Ok(repaired_by_another) => Ok(repaired_by_another),
            Err(damage) => {
                self.remake(&entry, headline(&damage))?;
                Ok(Part::open(part)?)
            }
        }
    }

    fn remake(&self, entry: &LockedEntry, damage: String) -> Result<(), Error> {
        log::warn!("{damage}; restoring it from {}", self.handle);
        self.make(entry).map_err(|cause| Error::Unrepaired { damage, cause: Box::new(cause) })
    }

    fn make(&self, entry: &LockedEntry) -> Result<(), Error> {
        let scratch = entry.scratch()?;
        let fresh = scratch.path().join("model");
        let model = ModelWriter::create(&fresh)?;
        Original::with(&self.settings, &self.handle, entry, |from| {
            from.convert(self.scope, &model)
        })?;
        if local::stamp(&self.handle, self.scope)? != self.stamp {
            let original = self.handle.to_string();
            return Err(Error::invalid_checkpoint(original.as_ref(), "it changed while in use"));
        }
        model.finish()?;
        let parts = ModelFolder::discover("", &fresh)?.ok_or_else(|| Error::not_a_model(&fresh))?;
        record::write(&fresh.join(PARTS), &Vec::from_iter(parts.places()))?;

        // What goes is damaged, or was made from files that have since changed.
        entry.remove_where(|name| name.starts_with(&self.stem()))?;
        fs::rename(&fresh, self.dir()).map_err(Error::cache(&self.dir()))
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

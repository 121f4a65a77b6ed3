//! A PEFT adapter that comes without its base, which is another model to fetch.

use std::path::Path;

use diptych_artifact::ModelWriter;
use serde_json::Value;

use super::files::Scope;
use super::finder::Finder;
use super::original::Original;
use crate::Error;
use crate::fetch::handle::{Archive, Handle};
use crate::import::{Adapter, Choices, Files, Plan};

pub(crate) struct Adapted<'a> {
    finder: &'a Finder,
    files: &'a mut dyn Files,
    adapter: Adapter,
    base: Handle,
}

impl<'a> Adapted<'a> {
    /// The adapter that `original` is, if it is one. The user's `base` replaces the one that it names.
    pub fn of(
        original: &'a mut Original,
        handle: &Handle,
        base: Option<&Path>,
        finder: &'a Finder,
    ) -> Result<Option<Self>, Error> {
        let Some(files) = original.checkpoint_files() else { return Ok(None) };
        let adapter = if Adapter::is_alone(files)? { Adapter::fetch(files)? } else { None };
        let Some(adapter) = adapter else { return Ok(None) };
        let named = adapter.base().map(|name| (Handle::parse(name.as_ref()), name));
        let is_remote = matches!(handle, Handle::Repo(_) | Handle::Archive(Archive::Url(_)));
        let base = match (base, named) {
            (Some(base), Some((Ok(Handle::Repo(own)), name))) if !adapter.knows_its_base() => {
                // A model that has moved to another owner keeps its own name.
                let stem = |path: String| path.rsplit('/').next().map(str::to_lowercase);
                if matches!(Handle::parse(base)?, Handle::Repo(given) if stem(given.path()) != stem(own.path()))
                {
                    return Err(adapter.unfit(format!(
                        "it was trained on {name}, and not on {}",
                        base.display()
                    )));
                }
                finder.parse(base)?
            }
            (Some(base), _) => finder.parse(base)?,
            // A stranger's settings must not point at this machine's files, or at any other server.
            (None, Some((Ok(own), name))) if matches!(own, Handle::Repo(_)) || !is_remote => {
                finder.parse(name.as_ref())?
            }
            (None, Some((_, name))) => {
                return Err(adapter
                    .unfit(format!("it names {name:?}, which is no model that can be fetched")));
            }
            (None, None) => return Err(adapter.unfit("its settings name none")),
        };
        if base.canonical() == handle.canonical() {
            return Err(adapter.unfit("that would be the adapter itself"));
        }
        Ok(Some(Self { finder, files, adapter, base }))
    }

    /// Writes the base with the adapter merged into it, or for that `scope` only its preprocessor.
    pub fn write(self, scope: Scope, choices: Choices, out: &ModelWriter) -> Result<(), Error> {
        let Self { finder, files, adapter, base } = self;
        // The outer result is the base's alone, since a base that is at fault is dropped from the cache.
        finder.with_original(&base, |original| {
            if scope == Scope::Preprocessor {
                return Ok(Ok(original.preprocessor(&Value::Null, None)?.write(out.preprocessor_dir())?));
            }
            let Some(base_files) = original.checkpoint_files() else {
                return Ok(Err(adapter.unfit(format!("{base} is not a checkpoint of transformers; `diptych export --format hf` makes one"))));
            };
            log::info!("merging the adapter into {base}");
            Ok(Plan::fetch(base_files)?.adapted(adapter, files).and_then(|plan| plan.write(choices, out)))
        })?
    }
}

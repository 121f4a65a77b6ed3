//! The first stage of loading a whole model, in which no weight is read.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use diptych_artifact::Part;
use diptych_hub::{ModelFolder, fetch_parts};
use diptych_preprocessor::Preprocessor;

use crate::model::Model;
use crate::{EncoderOptions, Engine, Error};

/// A model's preprocessor, with the verified parts of its encoder and of one head.
///
/// A caller can look at the head's kind and settings before it pays for [`OpenedModel::load`].
#[derive(Debug)]
pub struct OpenedModel {
    pub(crate) preprocessor: Preprocessor,
    pub(crate) encoder: Part,
    pub(crate) head: Part,
    /// The weights, if they were loaded together with those of the model's other heads.
    pub(crate) loaded: Option<Box<LoadedHead>>,
}

/// A declared head of any type, and the model that holds its weights.
pub(crate) struct LoadedHead {
    pub model: Model,
    pub head: Arc<dyn Any + Send + Sync>,
}

impl fmt::Debug for LoadedHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadedHead").field("engine", &self.model.describe()).finish_non_exhaustive()
    }
}

impl OpenedModel {
    /// Opens a model with the head called `name`, or else with its only head, or its only one of this `kind`.
    ///
    /// A missing model or head converts straight to the caller's error `E`, whose variants programs match on.
    pub fn open<E>(
        handle: &Path,
        name: Option<&str>,
        kind: Option<&str>,
        options: &EncoderOptions,
    ) -> Result<Self, E>
    where
        E: From<Error> + From<diptych_hub::Error> + From<diptych_artifact::Error>,
    {
        Self::open_then(handle, name, kind, options, Ok)
    }

    /// [`Self::open`] and then `load`. This is quicker than calling them in turn, because the encoder's weights are
    /// verified as `load` reads them. If they are damaged and can be restored, `load` runs once more.
    pub fn open_then<T, E>(
        handle: &Path,
        name: Option<&str>,
        kind: Option<&str>,
        options: &EncoderOptions,
        mut load: impl FnMut(Self) -> Result<T, E>,
    ) -> Result<T, E>
    where
        E: From<Error> + From<diptych_hub::Error> + From<diptych_artifact::Error>,
    {
        options.check()?;
        fetch_parts(&options.hub(), handle, |folder| {
            Self::open_in(folder, name, kind, options, &mut load)
        })
    }

    /// [`Self::open_then`] for a model that has been fetched.
    pub(crate) fn open_in<T, E>(
        folder: &ModelFolder,
        name: Option<&str>,
        kind: Option<&str>,
        options: &EncoderOptions,
        load: impl FnOnce(Self) -> Result<T, E>,
    ) -> Result<T, E>
    where
        E: From<Error> + From<diptych_hub::Error> + From<diptych_artifact::Error>,
    {
        let head = folder.head(&folder.choose_head(name, kind)?)?;
        kind.map_or(Ok(()), |kind| head.expect_kind(kind))?;
        with_preprocessor_and_encoder(folder, options, |preprocessor, encoder| {
            load(Self { preprocessor, encoder: encoder.clone(), head, loaded: None })
        })?
    }

    /// Whether the encoder adds learned absolute positions. One that cannot be read fails when it is loaded.
    pub fn has_position_table(&self) -> bool {
        !self.encoder.encoder_config().is_ok_and(|config| config.architecture.no_position_table)
    }

    /// The head's part, which gives its kind and its config.
    pub fn head(&self) -> &Part {
        &self.head
    }

    /// The model's preprocessor.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }
}

/// Runs `load` on the model's encoder, whose weights are verified as `load` reads them. Damage is reported in place
/// of whatever `load` returns.
pub(crate) fn with_encoder<T>(
    folder: &ModelFolder,
    options: &EncoderOptions,
    load: impl FnOnce(&Part) -> T,
) -> Result<T, diptych_hub::Error> {
    // A compiled engine takes seconds to open, and may first be installed, so damage is looked for before that.
    if !matches!(options.checked_engine(), Ok(Engine::Native)) {
        folder.encoder()?;
    }
    folder.with_encoder(load)
}

/// [`with_encoder`], with the model's preprocessor too. Building that takes one thread, so the others start to hash
/// the encoder's files meanwhile.
pub(crate) fn with_preprocessor_and_encoder<T>(
    folder: &ModelFolder,
    options: &EncoderOptions,
    load: impl FnOnce(Preprocessor, &Part) -> T,
) -> Result<T, Error> {
    let part = folder.preprocessor()?;
    std::thread::scope(|scope| {
        let building = scope.spawn(|| options.preprocessor_of(part));
        with_encoder(folder, options, |encoder| {
            encoder.hash_while(|| !building.is_finished());
            let preprocessor =
                building.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(load(preprocessor, encoder))
        })?
    })
}

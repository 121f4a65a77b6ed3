//! The first stage of loading a whole model, in which no weight is read.

use std::path::Path;

use diptych_artifact::Part;
use diptych_hub::{ModelFolder, fetch_parts};
use diptych_preprocessor::Preprocessor;

use crate::{EncoderOptions, Error};

/// A model's preprocessor, with the verified parts of its encoder and of one head.
///
/// A caller can look at the head's kind and settings before it pays for [`OpenedModel::load`].
#[derive(Debug)]
pub struct OpenedModel {
    pub(crate) preprocessor: Preprocessor,
    pub(crate) encoder: Part,
    pub(crate) head: Part,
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
        options.check()?;
        fetch_parts(&options.hub(), handle, |folder| {
            let head = folder.head(&folder.choose_head(name, kind)?)?;
            kind.map_or(Ok(()), |kind| head.expect_kind(kind))?;
            let (preprocessor, encoder) = open_preprocessor_and_encoder(folder, options)?;
            Ok(Self { preprocessor, encoder, head })
        })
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

/// Building the preprocessor takes one thread, so the encoder's files are verified meanwhile.
pub(crate) fn open_preprocessor_and_encoder(
    folder: &ModelFolder,
    options: &EncoderOptions,
) -> Result<(Preprocessor, Part), Error> {
    let part = folder.preprocessor()?;
    std::thread::scope(|scope| {
        let building = scope.spawn(|| options.preprocessor_of(part));
        let encoder = folder.encoder();
        let preprocessor =
            building.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok((preprocessor, encoder?))
    })
}

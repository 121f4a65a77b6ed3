//! What an import can be told that a model's files do not say.

use std::path::PathBuf;

/// Settings for [`Hub::import_with`](crate::Hub::import_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(crate) preprocessor: Option<PathBuf>,
    pub(crate) lower_case: Option<bool>,
    pub(crate) base: Option<PathBuf>,
}

impl ImportOptions {
    /// Takes everything from the model's own files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the preprocessor from the model that `handle` names. It is refused if it does not match the encoder.
    pub fn preprocessor(mut self, handle: impl Into<PathBuf>) -> Self {
        self.preprocessor = Some(handle.into());
        self
    }

    /// Merges a PEFT adapter into the model that `handle` names, in place of the one that the adapter's settings name.
    pub fn base(mut self, handle: impl Into<PathBuf>) -> Self {
        self.base = Some(handle.into());
        self
    }

    /// Says whether the model is uncased. Google's original checkpoints need this. It overrides `do_lower_case` in
    /// a checkpoint's files, and a tokenizer whose casing is fixed is refused if it has the other.
    pub fn lower_case(mut self, lower_case: bool) -> Self {
        self.lower_case = Some(lower_case);
        self
    }
}

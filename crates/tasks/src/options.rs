//! Loading a model with one of its heads.

use std::path::Path;

use diptych_encoder::{BackboneSpec, EncoderOptions, Head, HeadedModel};
use diptych_preprocessor::Preprocessor;

use crate::error::{Error, Result};
use crate::{Classifier, MaskFiller, Tagger};

/// How to load a [`Classifier`], a [`Tagger`] or a [`MaskFiller`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct HeadOptions {
    encoder: EncoderOptions,
    head: Option<String>,
    max_seq_length: Option<usize>,
}

impl HeadOptions {
    /// Options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The engine, device, precision and threads, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// The head to load, of a model that has several of the kind.
    pub fn head(self, name: impl Into<String>) -> Self {
        Self { head: Some(name.into()), ..self }
    }

    /// The tokens in a row: as in training, or else as many as the model takes.
    pub fn max_seq_length(self, tokens: usize) -> Self {
        Self { max_seq_length: Some(tokens), ..self }
    }

    /// Loads a model that classifies, scores or ranks, from any handle.
    pub fn load_classifier(&self, handle: impl AsRef<Path>) -> Result<Classifier> {
        Classifier::new(self.load(handle.as_ref())?, self.max_seq_length)
    }

    /// Loads a model that tags words.
    pub fn load_tagger(&self, handle: impl AsRef<Path>) -> Result<Tagger> {
        Tagger::new(self.load(handle.as_ref())?, self.max_seq_length)
    }

    /// Loads a model that predicts masked tokens.
    pub fn load_mask_filler(&self, handle: impl AsRef<Path>) -> Result<MaskFiller> {
        MaskFiller::new(self.load(handle.as_ref())?, self.max_seq_length)
    }

    fn load<H: Head>(&self, handle: &Path) -> Result<HeadedModel<H>> {
        Ok(HeadedModel::load(handle, self.head.as_deref(), &self.encoder)?)
    }
}

/// The length of a row: as `chosen`, or else `usual` or the model's limit, whichever is less.
pub(crate) fn row_length(
    chosen: Option<usize>,
    usual: Option<usize>,
    preprocessor: &Preprocessor,
    backbone: &BackboneSpec,
) -> Result<usize> {
    let limit = backbone.max_seq_length.min(preprocessor.max_seq_length());
    let length = chosen.unwrap_or(usual.unwrap_or(limit).min(limit));
    // Room for a token of each of two texts.
    let least = preprocessor.row_layout()?.special_token_count(2) + 2;
    Error::unless(
        (least..=limit).contains(&length),
        "max_seq_length",
        length,
        format!("{least} to {limit}, the model's limit"),
    )?;
    Ok(length)
}

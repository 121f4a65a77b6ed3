//! The public entry point, which finds a model and hands it to a format's writer.

use std::collections::BTreeSet;
use std::path::Path;

use diptych_artifact::StagedDir;
use diptych_hub::{Hub, fetch_parts};

use crate::model::Model;
use crate::{Error, hugging_face, saved_model};

/// What an export is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// TensorFlow: the SavedModels `encoder/`, with the heads, and `preprocessor/` unless the tokenizer is BPE.
    SavedModel,
    /// TensorFlow: one SavedModel from strings to embeddings and logits. The tokenizer must be WordPiece or Unigram.
    EndToEndSavedModel,
    /// transformers: a checkpoint with its tokenizer and at most one head.
    HuggingFace,
    /// PEFT: the adapter of a model that was trained with LoRA, with at most one head, but without its base's weights.
    Peft,
}

/// Writes models in another program's format.
///
/// Where that program will not do exactly what Diptych does, a warning says how they differ.
#[derive(Clone, Debug)]
#[must_use]
pub struct Exporter {
    format: Format,
    heads: Option<BTreeSet<String>>,
    seq_length: Option<usize>,
    hub: Hub,
}

impl Exporter {
    /// An exporter to `format`.
    pub fn new(format: Format) -> Self {
        Self { format, heads: None, seq_length: None, hub: Hub::new() }
    }

    /// Exports only these heads, which may be none.
    ///
    /// Otherwise a SavedModel gets them all, and transformers the only one, or the only one beside a masked LM.
    pub fn heads(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { heads: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the length of the rows that the export makes of strings, when its caller names none.
    pub fn seq_length(self, tokens: usize) -> Self {
        Self { seq_length: Some(tokens), ..self }
    }

    /// Resolves handles with `hub`.
    pub fn with_hub(self, hub: Hub) -> Self {
        Self { hub, ..self }
    }

    /// Saves the model that `handle` names as the folder `out`, which must be absent or empty.
    ///
    /// The folder appears whole or not at all, and the same model always gives the same bytes.
    pub fn export(&self, handle: impl AsRef<Path>, out: impl AsRef<Path>) -> Result<(), Error> {
        StagedDir::check_vacant(out.as_ref())?;
        let (model, adapter) = fetch_parts(&self.hub, handle, |folder| {
            let heads = match &self.heads {
                Some(names) => Vec::from_iter(names.iter().cloned()),
                None if matches!(self.format, Format::HuggingFace | Format::Peft) => {
                    hugging_face::usual_head(folder)?
                }
                None => folder.head_names(),
            };
            let adapter = if self.format == Format::Peft { folder.adapter()? } else { None };
            Ok::<_, Error>((Model::open(folder, &heads, self.seq_length)?, adapter))
        })?;
        let out = StagedDir::create(out)?;
        match self.format {
            Format::SavedModel => saved_model::write_pair(&model, out.path())?,
            Format::EndToEndSavedModel => saved_model::write_end_to_end(&model, out.path())?,
            Format::HuggingFace => hugging_face::write(&model, out.path())?,
            Format::Peft => hugging_face::write_adapter(&model, adapter.as_ref(), out.path())?,
        }
        Ok(out.commit()?)
    }
}

//! What Diptych adds to a SavedModel that it exports, so that the model imports again whole.
//!
//! An export is a folder with the SavedModels `encoder/` and, for WordPiece and Unigram, `preprocessor/`; or it is one
//! SavedModel from strings to embeddings. Each has `assets/diptych.json`, a [`Description`]. The encoder's is
//! enough to import the model. It is a tracked asset, so it lasts when Python trains the model and saves it again.

use std::collections::BTreeMap;

use diptych_artifact::preprocessor::{PreprocessorConfig, PreprocessorFiles};
use diptych_artifact::{Error, ModelWriter, PartWriter, Signature, WeightSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::transpose;

/// The name, in `assets/`, of the file that holds a [`Description`] as JSON.
pub const DESCRIPTION_ASSET: &str = "diptych.json";

/// A whole model but for the values of its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The version of the artifact format that the configs follow.
    pub format_version: u64,
    pub preprocessor: PreprocessorConfig,
    pub tokenizer_json: String,
    /// Absent from the preprocessor's SavedModel.
    pub encoder: Option<StoredPart>,
    pub heads: BTreeMap<String, StoredPart>,
}

/// The manifest of an encoder or a head, and where its weights are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredPart {
    pub kind: String,
    pub config: Value,
    pub preprocessor_fingerprint: Option<String>,
    pub signature: Signature,
    /// In the order of the part's weights file.
    pub weights: Vec<StoredWeight>,
}

/// One of Diptych's weights, cut along its first axis into an equal share for each of `variables`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredWeight {
    pub name: String,
    pub shape: Vec<usize>,
    /// Each one's `full_name` in the checkpoint.
    pub variables: Vec<String>,
    /// Whether the variables hold their shares transposed, as kernels do.
    pub transposed: bool,
}

impl Description {
    /// The preprocessor that was exported.
    pub fn preprocessor_files(&self) -> PreprocessorFiles {
        let tokenizer_json = self.tokenizer_json.clone();
        PreprocessorFiles { config: self.preprocessor.clone(), tokenizer_json }
    }

    /// Writes the encoder and the heads. `read` gives a variable's values from its name and their number.
    pub fn restore_weights<E: From<Error>>(
        &self,
        model: &ModelWriter,
        mut read: impl FnMut(&str, usize) -> Result<Vec<f32>, E>,
    ) -> Result<(), E> {
        let encoder = self.encoder.iter().map(|part| (Ok(model.encoder_dir()), part));
        let heads = self.heads.iter().map(|(name, part)| (model.head_dir(name), part));
        for (dir, part) in encoder.chain(heads) {
            let mut writer =
                PartWriter::create(dir?, &part.kind, &part.config, part.signature.clone())?;
            if let Some(fingerprint) = &part.preprocessor_fingerprint {
                writer = writer.after(fingerprint);
            }
            let spec = |weight: &StoredWeight| WeightSpec::new(&weight.name, weight.shape.clone());
            let mut values =
                writer.stream_weights(&Vec::from_iter(part.weights.iter().map(spec)))?;
            for weight in &part.weights {
                for variable in &weight.variables {
                    values.append(&weight.restored(read(variable, weight.share_size())?))?;
                }
            }
            values.finish()?;
            writer.finish()?;
        }
        Ok(())
    }
}

impl StoredWeight {
    /// The number of values in each variable.
    pub fn share_size(&self) -> usize {
        self.shape.iter().product::<usize>() / self.variables.len().max(1)
    }

    /// A share of the weight as its variable holds it.
    pub fn stored(&self, share: &[f32]) -> Vec<f32> {
        if self.transposed { transpose(share, self.width()) } else { share.to_vec() }
    }

    fn restored(&self, values: Vec<f32>) -> Vec<f32> {
        if self.transposed { transpose(&values, values.len() / self.width()) } else { values }
    }

    fn width(&self) -> usize {
        self.shape.last().map_or(1, |&width| width.max(1))
    }
}

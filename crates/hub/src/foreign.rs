//! The files by which another program's model is recognised.

use std::path::Path;

use diptych_artifact::layout::{ENCODER, PREPROCESSOR};

/// The settings of a transformers checkpoint.
pub(crate) const CONFIG: &str = "config.json";
/// The settings of a checkpoint of Google's BERT.
pub(crate) const BERT_CONFIG: &str = "bert_config.json";
/// Marks TF Hub's format for TensorFlow 1, which is not read.
pub(crate) const TF1_MODULE: &str = "tfhub_module.pb";
const SAVED_MODEL: &str = "saved_model.pb";

/// Whether `dir` itself has the settings or the graph of another program's model.
pub(crate) fn has_foreign_files(dir: &Path) -> bool {
    [CONFIG, BERT_CONFIG, SAVED_MODEL].iter().any(|name| dir.join(name).exists())
}

/// Whether `dir` holds another program's model, or a pair of SavedModels in folders named as our parts are.
pub(crate) fn is_foreign(dir: &Path) -> bool {
    let is_saved_model = |part| dir.join(part).join(SAVED_MODEL).exists();
    has_foreign_files(dir)
        || !dir.join(TF1_MODULE).exists() && [ENCODER, PREPROCESSOR].into_iter().any(is_saved_model)
}

//! The files by which another program's model is recognised.

use std::path::Path;

use diptych_artifact::layout::{ENCODER, PREPROCESSOR};

/// The settings of a transformers checkpoint.
pub(crate) const CONFIG: &str = "config.json";
/// The list of a sentence-transformers model's modules, the first of which may be in a subfolder.
pub(crate) const MODULES: &str = "modules.json";
/// The settings of a PEFT adapter.
pub(crate) const ADAPTER_CONFIG: &str = "adapter_config.json";
/// The settings of a checkpoint of Google's BERT.
pub(crate) const BERT_CONFIG: &str = "bert_config.json";
/// Marks TF Hub's format for TensorFlow 1, which is not read.
pub(crate) const TF1_MODULE: &str = "tfhub_module.pb";
const SAVED_MODEL: &str = "saved_model.pb";

/// Whether `dir` itself has the settings or the graph of another program's model.
pub(crate) fn has_foreign_files(dir: &Path) -> bool {
    [CONFIG, MODULES, ADAPTER_CONFIG, BERT_CONFIG, SAVED_MODEL]
        .iter()
        .any(|name| dir.join(name).exists())
}

/// Whether `dir` holds another program's model, or a pair of SavedModels in folders named as our parts are.
pub(crate) fn is_foreign(dir: &Path) -> bool {
    let is_saved_model = |part| dir.join(part).join(SAVED_MODEL).exists();
    has_foreign_files(dir)
        || !dir.join(TF1_MODULE).exists() && [ENCODER, PREPROCESSOR].into_iter().any(is_saved_model)
}

/// The models, of any program, in the folders directly under `dir`. A training job's own comes first.
#[cfg(feature = "import")]
pub(crate) fn models_within(dir: &Path) -> Vec<std::path::PathBuf> {
    let folders = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_hidden = |folder: &Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let is_model = |folder: &Path| is_foreign(folder) || folder.join(ENCODER).is_dir();
    let mut models =
        Vec::from_iter(folders.filter(|folder| !is_hidden(folder) && is_model(folder)));
    models.sort_by_key(|folder| (!folder.ends_with("model"), folder.clone()));
    models
}

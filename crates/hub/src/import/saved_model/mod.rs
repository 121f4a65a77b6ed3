//! SavedModels of encoders: those of TF Hub, and our own. Their files are read as data, and nothing in them runs.

mod encoder;
mod exported;
mod model;
mod preprocessor;
mod sentence_piece;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::ModelWriter;
use diptych_artifact::layout::{ENCODER, PREPROCESSOR};
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_formats::saved_model::{ASSETS, CHECKPOINT_PREFIX, GRAPH_FILE};

use super::pairing::Choices;
use crate::Error;
use crate::foreign::{CONFIG, TF1_MODULE};
use model::SavedModel;

/// A SavedModel, or a folder with the two SavedModels `encoder/` and `preprocessor/`.
pub(crate) struct SavedModels {
    main: PathBuf,
    preprocessor: Option<PathBuf>,
}

impl SavedModels {
    pub fn find(dir: &Path) -> Option<Self> {
        let saved = |dir: PathBuf| dir.join(GRAPH_FILE).exists().then_some(dir);
        // A module of TensorFlow 1 has a saved_model.pb too.
        if dir.join(CONFIG).exists() || dir.join(TF1_MODULE).exists() {
            return None;
        } else if let Some(main) = saved(dir.to_owned()) {
            return Some(Self { main, preprocessor: None });
        }
        match (saved(dir.join(ENCODER)), saved(dir.join(PREPROCESSOR))) {
            (Some(main), preprocessor) => Some(Self { main, preprocessor }),
            (None, preprocessor) => Some(Self { main: preprocessor?, preprocessor: None }),
        }
    }

    /// Every file that a conversion may read, sorted.
    pub fn files(&self) -> Vec<PathBuf> {
        let models = [&self.main].into_iter().chain(&self.preprocessor);
        let folders = models.flat_map(|dir| {
            [dir.clone(), dir.join(ASSETS), dir.join(CHECKPOINT_PREFIX).with_file_name("")]
        });
        let entries =
            folders.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
        let mut files =
            Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| path.is_file()));
        files.sort();
        files
    }

    pub fn preprocessor(&self, lower_case: Option<bool>) -> Result<PreprocessorFiles, Error> {
        let model = SavedModel::open(self.preprocessor.as_ref().unwrap_or(&self.main))?;
        match exported::description(&model)? {
            Some(description) => Ok(description.preprocessor_files()),
            None if model.reads_text() => preprocessor::import(&model),
            None => encoder::HubEncoder::open(&model)?.preprocessor(lower_case),
        }
    }

    /// Writes the model's parts, and says whether there is an encoder among them.
    pub fn write(&self, mut choices: Choices, out: &ModelWriter) -> Result<bool, Error> {
        let model = SavedModel::open(&self.main)?;
        match exported::description(&model)? {
            Some(description) if description.encoder.is_some() => {
                exported::write(&model, &description, choices, out)?
            }
            None if !model.reads_text() => {
                if choices.preprocessor.is_none() && self.preprocessor.is_some() {
                    choices.preprocessor = Some(self.preprocessor(None)?);
                }
                encoder::HubEncoder::open(&model)?.write(choices, out)?;
            }
            _ => {
                self.preprocessor(None)?.write(out.preprocessor_dir())?;
                return Ok(false);
            }
        }
        Ok(true)
    }
}

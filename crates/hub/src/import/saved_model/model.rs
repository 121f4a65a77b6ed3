//! One SavedModel, read as data: its graph's outline, its assets, and what Keras recorded of its layers.

use std::path::{Path, PathBuf};

use diptych_artifact::layout;
use diptych_formats::Outline;
use diptych_formats::checkpoint::Checkpoint as Bundle;
use diptych_formats::saved_model::{ASSETS, CHECKPOINT_PREFIX, SENTENCE_PIECE_OP};
use serde_json::Value;

use crate::{Error, tokenizer_import};

/// TF Text's operation that cuts words into pieces.
pub(super) const WORD_PIECE: &str = "WordpieceTokenizeWithOffsets";

pub(super) struct SavedModel {
    pub dir: PathBuf,
    pub outline: Outline,
}

impl SavedModel {
    pub fn open(dir: &Path) -> Result<Self, Error> {
        Ok(Self { dir: dir.to_owned(), outline: Outline::read(dir)? })
    }

    pub fn checkpoint(&self) -> Result<Bundle, Error> {
        Ok(Bundle::open(&self.dir.join(CHECKPOINT_PREFIX))?)
    }

    pub fn reads_text(&self) -> bool {
        let is_tokenizer = |class: &str| class.ends_with("Tokenizer");
        [WORD_PIECE, SENTENCE_PIECE_OP].iter().any(|op| self.outline.has(op))
            || self.keras_classes().any(is_tokenizer)
    }

    /// The lines of the only asset.
    pub fn vocabulary(&self) -> Result<Vec<String>, Error> {
        Ok(tokenizer_import::tokens(&self.dir.join(ASSETS), self.only_asset()?)?)
    }

    /// The name in `assets/` of the only asset, which exists.
    pub fn only_asset(&self) -> Result<&str, Error> {
        match self.outline.assets() {
            [name] if layout::is_plain_name(name) => match self.dir.join(ASSETS).join(name) {
                file if file.exists() => Ok(name),
                file => Err(Error::invalid_checkpoint(&file, "the file is missing")),
            },
            assets => Err(self.not_bert(format!("its assets are {assets:?}, not one vocabulary"))),
        }
    }

    /// The class of each Keras model and layer. Keras' records tell networks apart whose variables are alike.
    pub fn keras_classes(&self) -> impl Iterator<Item = &str> {
        self.outline.keras_objects().iter().map(class)
    }

    /// The settings of each model or layer that is of one of these classes.
    pub fn keras_configs<'a>(&'a self, classes: &'a [&str]) -> impl Iterator<Item = &'a Value> {
        let objects = self.outline.keras_objects().iter();
        objects.filter(|object| classes.contains(&class(object))).map(|object| &object["config"])
    }

    /// The settings of the outermost model, which must be of the `allowed` classes, or have only such layers.
    pub fn keras_root(&self, allowed: &[&str]) -> Result<&Value, Error> {
        let root = self.outline.keras_objects().first();
        let root = root.ok_or_else(|| {
            self.not_bert("it has no Keras settings that would say what it computes")
        })?;
        let layers =
            root["config"]["layers"].as_array().filter(|_| !allowed.contains(&class(root)));
        let layers = layers.map_or(std::slice::from_ref(root), Vec::as_slice);
        match layers
            .iter()
            .map(class)
            .find(|class| *class != "InputLayer" && !allowed.contains(class))
        {
            Some(other) => Err(self.not_bert(format!("it has a layer of the class {other:?}"))),
            None => Ok(&root["config"]),
        }
    }

    pub fn not_bert(&self, problem: impl ToString) -> Error {
        Error::NotBert { dir: self.dir.clone(), problem: problem.to_string() }
    }
}

/// A registered name without its package: `gelu` for `Text>gelu`.
pub(super) fn short_name(name: &Value) -> Option<&str> {
    name.as_str()?.rsplit('>').next()
}

fn class(object: &Value) -> &str {
    short_name(&object["class_name"]).unwrap_or_default()
}

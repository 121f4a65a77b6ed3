//! A model to serve: its handle, its name and its settings.

use std::path::{Path, PathBuf};

use diptych_encoder::EncoderOptions;
use diptych_tasks::WholeModel;

use crate::error::Error;
use crate::model::LoadedModel;

/// A model to serve, with all of its heads. It may also be a preprocessor alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServedModel {
    pub(crate) handle: PathBuf,
    name: Option<String>,
    encoder: EncoderOptions,
    max_seq_length: Option<usize>,
    prompt: Option<Prompt>,
}

#[derive(Clone, Debug)]
enum Prompt {
    Text(String),
    Name(String),
}

impl ServedModel {
    /// The model of any handle, on the native engine.
    pub fn new(handle: impl AsRef<Path>) -> Self {
        let (name, encoder, max_seq_length, prompt) = Default::default();
        Self { handle: handle.as_ref().to_owned(), name, encoder, max_seq_length, prompt }
    }

    /// The name by which requests choose it, of ASCII letters, digits, `-`, `_` and `.`: the last part of the handle.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The engine, device, precision and threads, and whether to stay offline.
    pub fn encoder(self, encoder: EncoderOptions) -> Self {
        Self { encoder, ..self }
    }

    /// The most tokens in a row, for embeddings and for every head: each one's own length.
    pub fn max_seq_length(self, tokens: usize) -> Self {
        Self { max_seq_length: Some(tokens), ..self }
    }

    /// What goes before each text to embed, unless its request names a prompt: the model's default prompt.
    pub fn prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: Some(Prompt::Text(prompt.into())), ..self }
    }

    /// [`Self::prompt`] with the one that the model saves under `name`.
    pub fn prompt_name(self, name: impl Into<String>) -> Self {
        Self { prompt: Some(Prompt::Name(name.into())), ..self }
    }

    pub(crate) fn served_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| default_name(&self.handle))
    }

    /// Refuses a handle or a name that cannot work.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let name = self.served_name();
        if self.handle.as_os_str().is_empty() {
            let remedy = "give a folder, an archive, a URL or a name on huggingface.co";
            return Err(Error::setting(
                format!("the handle of {name} is empty, and names no model"),
                remedy,
            ));
        } else if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !name.chars().all(suits_a_name)
        {
            let remedy =
                "start it with an ASCII letter or digit, and use only those, `-`, `_` and `.`";
            return Err(Error::setting(
                format!("{name:?} cannot be a model's name in a URL"),
                remedy,
            ));
        }
        Ok(())
    }

    pub(crate) fn load(&self) -> Result<LoadedModel, Error> {
        let mut whole = WholeModel::load(&self.handle, &self.encoder, self.max_seq_length)?;
        whole.embedder = match (whole.embedder, &self.prompt) {
            (embedder, None) => embedder,
            (Some(embedder), Some(Prompt::Text(text))) => Some(embedder.with_prompt(text)?),
            (Some(embedder), Some(Prompt::Name(name))) => Some(embedder.with_prompt_name(name)?),
            (None, Some(_)) => {
                let problem =
                    format!("{} is a preprocessor alone, which has no prompt", self.served_name());
                return Err(Error::setting(
                    problem,
                    "leave the prompt out, or serve the whole model",
                ));
            }
        };
        let alias = self.name.is_none().then(|| self.handle.display().to_string());
        let (name, max_seq_length) = (self.served_name(), self.max_seq_length);
        Ok(LoadedModel { name, alias, whole, max_seq_length, query_embedder: None })
    }
}

fn suits_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// The last part of a handle, without a query, a revision or an archive's extension.
fn default_name(handle: &Path) -> String {
    let handle = handle.to_string_lossy();
    let path = Path::new(handle.split(['?', '#']).next().unwrap_or_default());
    let last = path.file_name().unwrap_or_default().to_string_lossy();
    let last = last.split('@').next().unwrap_or_default();
    let stem =
        [".tar.gz", ".tgz", ".zip"].iter().find_map(|end| last.strip_suffix(end)).unwrap_or(last);
    let name = stem.replace(|c| !suits_a_name(c), "-");
    match name.trim_matches(['-', '_', '.']) {
        "" => "model".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_named_after_its_handle() {
        for (handle, name) in [
            ("sentence-transformers/all-MiniLM-L6-v2@main", "all-MiniLM-L6-v2"),
            ("run/model/", "model"),
            ("https://example.org/a/reader.tar.gz?token=x/y", "reader"),
            ("my reader", "my-reader"),
            (".", "model"),
            ("模型", "model"),
        ] {
            assert_eq!(default_name(Path::new(handle)), name);
        }
    }
}

//! What to serve, and to whom.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use diptych_encoder::EncoderOptions;
use diptych_tasks::WholeModel;

use crate::access::Access;
use crate::catalog::Catalog;
use crate::error::Error;
use crate::exchange::Exchange;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::model::Model;
use crate::router::Service;
use crate::server::Server;

/// A model to serve, with all of its heads. It may also be a preprocessor alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServedModel {
    handle: PathBuf,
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

    fn served_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| default_name(&self.handle))
    }

    fn load(&self, limits: &Limits, metrics: &Metrics) -> Result<Model, Error> {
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
        Model::start((self.served_name(), alias), whole, self.max_seq_length, limits, metrics)
    }
}

/// The models of a [`Server`], who may call it, and its limits.
///
/// ```
/// use diptych_serve::{ServeOptions, ServedModel, axum::Router};
///
/// # let handle = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
/// let server = ServeOptions::new().model(ServedModel::new(handle).name("reader")).load()?;
/// let application = Router::new().nest("/ml", server.router());
/// # Ok::<(), diptych_serve::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ServeOptions {
    models: Vec<ServedModel>,
    api_key: Option<String>,
    origins: Vec<String>,
    limits: Limits,
}

impl ServeOptions {
    /// Options with no model, no key and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model. A request that names none goes to the first that can do its job.
    pub fn model(mut self, model: ServedModel) -> Self {
        self.models.push(model);
        self
    }

    /// The key that requests must send as `Authorization: Bearer KEY`, but for health, metrics, the OpenAPI document and the page.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Lets the pages of one more `origin`, such as `https://example.org`, call the server from a browser. `*` allows all.
    pub fn cors_allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Whether an input that is too long is cut, and not refused, if its request does not say: true.
    pub fn auto_truncate(mut self, truncate: bool) -> Self {
        self.limits.auto_truncate = truncate;
        self
    }

    /// The most bytes in a request's body: 2,000,000.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_body_bytes = bytes;
        self
    }

    /// The most inputs in a request: 2,048.
    pub fn max_inputs(mut self, inputs: usize) -> Self {
        self.limits.max_inputs = inputs;
        self
    }

    /// The most requests that each model has in hand: 512. One more gets the status 429.
    pub fn max_concurrent_requests(mut self, requests: usize) -> Self {
        self.limits.max_concurrent_requests = requests;
        self
    }

    /// The most tokens that wait for each model: 524,288. One request may have three quarters of that.
    pub fn max_queued_tokens(mut self, tokens: usize) -> Self {
        self.limits.max_queued_tokens = tokens;
        self
    }

    /// The most tokens in one pass of the network, unless it has one longer row: a number that suits the engine.
    pub fn max_batch_tokens(mut self, tokens: usize) -> Self {
        self.limits.max_batch_tokens = Some(tokens);
        self
    }

    /// How long a client may take to send a request's head, to send its body, or to read a reply: 30 seconds.
    pub fn client_timeout(mut self, timeout: Duration) -> Self {
        self.limits.client_timeout = timeout;
        self
    }

    /// Refuses options that cannot work, without loading a model.
    pub fn check(&self) -> Result<(), Error> {
        self.limits.check()?;
        if self.models.is_empty() {
            return Err(Error::setting(
                "there is no model to serve",
                "add one with --model (`model` in Rust)",
            ));
        }
        let names = Vec::from_iter(self.models.iter().map(ServedModel::served_name));
        for (index, name) in names.iter().enumerate() {
            if self.models[index].handle.as_os_str().is_empty() {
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
            } else if names[..index].contains(name) {
                let remedy = "give each its own name, as in --model NAME=HANDLE (`ServedModel::name` in Rust)";
                return Err(Error::setting(format!("two models are called {name}"), remedy));
            }
        }
        Access::new(self.api_key.as_deref(), &self.origins).map(drop)
    }

    /// Loads every model and warms its engine up. It blocks, so an async program calls it in `spawn_blocking`.
    pub fn load(&self) -> Result<Server, Error> {
        self.check()?;
        let (access, metrics) =
            (Access::new(self.api_key.as_deref(), &self.origins)?, Metrics::new());
        let models =
            self.models.iter().map(|model| model.load(&self.limits, &metrics).map(Arc::new));
        let catalog = Catalog(models.collect::<Result<_, _>>()?);
        Ok(Server(Service::new(Exchange::new(catalog, self.limits, metrics.into()), access)))
    }
}

/// It leaves the key out.
impl fmt::Debug for ServeOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ServeOptions");
        fields
            .field("models", &self.models)
            .field("origins", &self.origins)
            .field("limits", &self.limits);
        fields.finish_non_exhaustive()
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

//! What to serve, and to whom.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::access::Access;
use crate::catalog::Catalog;
use crate::error::Error;
use crate::exchange::Exchange;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::model::Model;
use crate::router::Service;
use crate::served_model::ServedModel;
use crate::server::Server;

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
    #[cfg(feature = "search")]
    index: Option<crate::search::ServedIndex>,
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

    /// Serves an index at `/search` and `/ask`. The server then needs no other model.
    #[cfg(feature = "search")]
    pub fn index(self, index: crate::search::ServedIndex) -> Self {
        Self { index: Some(index), ..self }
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

    /// The most requests that each model, and the index, has in hand: 512. One more gets the status 429.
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
        if !self.check_index()? && self.models.is_empty() {
            return Err(Error::setting(
                "there is no model to serve",
                "add one with --model (`model` in Rust)",
            ));
        }
        let names = Vec::from_iter(self.models.iter().map(ServedModel::served_name));
        for (index, name) in names.iter().enumerate() {
            self.models[index].check()?;
            if names[..index].contains(name) {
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
            (Access::new(self.api_key.as_deref(), &self.origins)?, Arc::new(Metrics::new()));
        let server = |models, routes_of_index| {
            let catalog = Catalog::new(models, self.models.len());
            let exchange = Exchange::new(catalog, self.limits, Arc::clone(&metrics));
            Ok(Server(Service::new(exchange, access, routes_of_index)))
        };
        #[cfg(feature = "search")]
        if let Some(index) = &self.index {
            let (models, routes) = index.load(&self.models, &self.limits, &metrics)?;
            return server(models, routes);
        }
        let start = |model: &ServedModel| Model::start(model.load()?, &self.limits, &metrics);
        server(self.models.iter().map(start).collect::<Result<_, _>>()?, Vec::new())
    }

    /// Whether there is an index, if its options can work.
    fn check_index(&self) -> Result<bool, Error> {
        #[cfg(feature = "search")]
        if let Some(index) = &self.index {
            return index.check().map(|()| true);
        }
        Ok(false)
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
        #[cfg(feature = "search")]
        fields.field("index", &self.index);
        fields.finish_non_exhaustive()
    }
}

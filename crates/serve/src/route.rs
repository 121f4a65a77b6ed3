//! A route's declaration, from which both the router and the OpenAPI document are made.

use std::future::ready;

use axum::http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::call::{Call, Prepare};
use crate::catalog::Scope;
use crate::exchange::{Pending, Post, Stages};
use crate::limits::Limits;
use crate::refusal::{Dialect, Refusal, Result};
use crate::work::Work;

pub(crate) const JSON: &str = "application/json";

pub(crate) type SchemaOf = fn(&mut SchemaGenerator) -> Schema;
type Get = dyn Fn(Scope<'_>, &Limits) -> Pending<'static> + Send + Sync;

pub(crate) enum Handler {
    Post(Box<Post>),
    Get(Box<Get>),
}

pub(crate) struct Route {
    /// As OpenAPI spells it, such as `/v1/models/{model}:predict`.
    pub path: &'static str,
    pub summary: &'static str,
    pub handler: Handler,
    pub dialect: Dialect,
    /// Its group in the OpenAPI document, if that is not its dialect.
    pub tag: Option<&'static str>,
    /// The bodies that it takes, and those that it gives.
    pub requests: Vec<SchemaOf>,
    pub replies: Vec<SchemaOf>,
    pub content_type: &'static str,
    pub needs_key: bool,
    /// Whether it is also served under `/models/{model}` and `/models/{model}/{head}`.
    pub is_scoped: bool,
}

impl Route {
    pub fn post<Request, Reply>(
        path: &'static str,
        summary: &'static str,
        prepare: Prepare<Request, Reply>,
    ) -> Self
    where
        Request: DeserializeOwned + JsonSchema + 'static,
        Reply: Serialize + JsonSchema + 'static,
    {
        Self::dispatching(path, summary, move |call| call.dispatch(prepare)).taking(prepare)
    }

    /// A route that chooses among several kinds of body, each of which is declared with [`Self::taking`].
    pub fn dispatching(
        path: &'static str,
        summary: &'static str,
        dispatch: impl Fn(&Call<'_>) -> Result<Work<Vec<u8>>> + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::staged(path, summary, move |stages| {
            Box::pin(
                stages.run(move |call| call.scope.check_has_model().and_then(|()| dispatch(call))),
            )
        })
    }

    /// A route that runs its own stages. Its request and its reply are declared with [`Self::declaring`].
    pub fn staged(
        path: &'static str,
        summary: &'static str,
        post: impl for<'a> Fn(&'a mut Stages<'_, '_>) -> Pending<'a> + Send + Sync + 'static,
    ) -> Self {
        Self::new(path, summary, Handler::Post(Box::new(post)), JSON)
    }

    /// Declares the request and the reply of `prepare`.
    pub fn taking<Request: JsonSchema, Reply: JsonSchema>(
        self,
        _: Prepare<Request, Reply>,
    ) -> Self {
        self.declaring::<Request, Reply>()
    }

    pub fn declaring<Request: JsonSchema, Reply: JsonSchema>(mut self) -> Self {
        self.requests.push(SchemaGenerator::subschema_for::<Request>);
        self.replies.push(SchemaGenerator::subschema_for::<Reply>);
        self
    }

    pub fn get<Reply: Serialize + JsonSchema + Send + 'static>(
        path: &'static str,
        summary: &'static str,
        describe: fn(Scope<'_>, &Limits) -> Result<Reply>,
    ) -> Self {
        Self::get_async(path, summary, move |scope, limits| ready(describe(scope, limits)))
    }

    pub fn get_async<Reply, Describing>(
        path: &'static str,
        summary: &'static str,
        describe: impl Fn(Scope<'_>, &Limits) -> Describing + Send + Sync + 'static,
    ) -> Self
    where
        Reply: Serialize + JsonSchema + 'static,
        Describing: Future<Output = Result<Reply>> + Send + 'static,
    {
        let json = move |scope: Scope<'_>, limits: &Limits| -> Pending<'static> {
            let describing = describe(scope, limits);
            Box::pin(async { serde_json::to_vec(&describing.await?).map_err(Refusal::failed) })
        };
        let replies: Vec<SchemaOf> = vec![SchemaGenerator::subschema_for::<Reply>];
        Self { replies, ..Self::new(path, summary, Handler::Get(Box::new(json)), JSON) }
    }

    /// A route that needs no key, and whose reply has no schema.
    pub fn open(
        path: &'static str,
        summary: &'static str,
        content_type: &'static str,
        reply: impl Fn(Scope<'_>, &Limits) -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        let reply = move |scope: Scope<'_>, limits: &Limits| -> Pending<'static> {
            Box::pin(ready(reply(scope, limits)))
        };
        Self {
            needs_key: false,
            ..Self::new(path, summary, Handler::Get(Box::new(reply)), content_type)
        }
    }

    pub fn speaking(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    pub fn scoped(self) -> Self {
        Self { is_scoped: true, ..self }
    }

    pub fn method(&self) -> Method {
        match self.handler {
            Handler::Post(_) => Method::POST,
            Handler::Get(_) => Method::GET,
        }
    }

    /// Every path at which it is served.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let prefixes = ["", "/models/{model}", "/models/{model}/{head}"];
        let count = if self.is_scoped { prefixes.len() } else { 1 };
        prefixes.into_iter().take(count).map(|prefix| format!("{prefix}{}", self.path))
    }

    fn new(
        path: &'static str,
        summary: &'static str,
        handler: Handler,
        content_type: &'static str,
    ) -> Self {
        let (dialect, requests, replies) = (Dialect::Tei, Vec::new(), Vec::new());
        let (needs_key, is_scoped) = (true, false);
        Self {
            path,
            summary,
            handler,
            dialect,
            tag: None,
            requests,
            replies,
            content_type,
            needs_key,
            is_scoped,
        }
    }
}

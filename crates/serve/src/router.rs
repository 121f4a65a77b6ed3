//! From an HTTP request to its route, and from the route's result to an HTTP response.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, FromRequestParts, RawPathParams, Request};
use axum::http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get};

use crate::access::{Access, OnLoopback};
use crate::body::check_media_type;
use crate::exchange::{Exchange, Names};
use crate::metrics::Visit;
use crate::refusal::{Cause, Dialect, Refusal, Result};
use crate::route::{Handler, JSON, Route};
use crate::routes::{self, HEAD_PATH};

/// The page loads nothing but its own files, and calls nothing but its own server.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The routes of one server.
pub(crate) struct Service {
    pub exchange: Arc<Exchange>,
    pub access: Access,
    /// The routes at each of axum's paths, each with its path in full. axum's lack a verb such as `:predict`.
    paths: BTreeMap<String, Vec<(String, Arc<Route>)>>,
}

impl Service {
    /// `of_index` are the routes of the index, if one is served.
    pub fn new(exchange: Exchange, access: Access, of_index: Vec<Route>) -> Arc<Self> {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        for route in routes::all(&exchange, access.has_key(), of_index).into_iter().map(Arc::new) {
            for path in route.paths() {
                let stem = path.split(':').next().unwrap_or_default().to_owned();
                paths.entry(stem).or_default().push((path, Arc::clone(&route)));
            }
        }
        Arc::new(Self { exchange: Arc::new(exchange), access, paths })
    }

    /// With `has_fallback`, it also answers for unknown paths. axum cannot merge two routers that do.
    pub fn router(self: &Arc<Self>, has_fallback: bool) -> Router {
        let handler = |path: Option<&str>| {
            let (service, path) = (Arc::clone(self), path.map(Arc::<str>::from));
            move |request: Request| async move { service.respond(path.as_deref(), request).await }
        };
        // The page's own URLs are relative, and would break under a slash.
        let mut router = Router::new().route("/ui/", get(async || Redirect::permanent("../ui")));
        for path in self.paths.keys() {
            router = router.route(path, any(handler(Some(path))));
            // Clients post to a URL as their users typed it.
            if !path.ends_with('/') && path != "/ui" {
                router = router.route(&format!("{path}/"), any(handler(Some(path))));
            }
        }
        if has_fallback {
            router = router.fallback(handler(None));
        }
        self.access.cors().into_iter().fold(router, Router::layer)
    }

    async fn respond(&self, path: Option<&str>, request: Request) -> Response {
        let (mut parts, body) = request.into_parts();
        let client = parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|info| info.0);
        let method = method_name(&parts.method);
        let mut visit = Visit::new(&self.exchange.metrics, method, path.unwrap_or("-"), client);
        let routes = path.and_then(|path| self.paths.get(path)).map_or(&[][..], Vec::as_slice);
        let mut dialect = routes.first().map_or(Dialect::Tei, |(_, route)| route.dialect);
        let reply = async {
            let (path, route, names) = self.choose(routes, &mut parts).await?;
            (visit.route, dialect) = (path, route.dialect);
            let reply = self.reply(route, names, &parts, body, &mut visit).await?;
            Ok(([(CONTENT_TYPE, HeaderValue::from_static(route.content_type))], reply))
        };
        let mut response = match reply.await {
            Ok(reply) => {
                let mut response = reply.into_response();
                visit.report_in(response.headers_mut());
                visit.outcome = (StatusCode::OK.as_u16(), None);
                response
            }
            Err(refusal @ Refusal { cause, .. }) => {
                visit.outcome = (cause.status(dialect).as_u16(), Some(cause.label()));
                refuse(&refusal, dialect, routes)
            }
        };
        let headers = response.headers_mut();
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }

    /// The route for this method among the `routes` of one path, and the names in that path.
    async fn choose<'s>(
        &'s self,
        mut routes: &'s [(String, Arc<Route>)],
        parts: &mut Parts,
    ) -> Result<(&'s str, &'s Route, Names)> {
        let unknown = || {
            Refusal::new(
                Cause::NotFound,
                "there is no such route",
                "/openapi.json lists the routes",
            )
        };
        let (first_path, first) = routes.first().ok_or_else(unknown)?;
        let parameters =
            RawPathParams::from_request_parts(parts, &()).await.map_err(|_| unknown())?;
        let method = if parts.method == Method::HEAD { &Method::GET } else { &parts.method };
        // A program that mounts the router may have parameters of the same names in its own prefix.
        let parameter = |name| {
            let (_, value) = parameters.iter().filter(|(key, _)| *key == name).last()?;
            first_path.contains(&format!("{{{name}}}")).then_some(value)
        };
        let (mut model, mut head, mut version) =
            (parameter("model"), parameter("head"), parameter("version"));

        // A head may have the name of a route, such as `rerank`, and its own path must still reach it.
        let has_head = |model, head| self.exchange.catalog.scope(model, Some(head)).is_ok();
        if first.is_scoped && method == Method::POST && model.is_some() && head.is_none() {
            let name = first.path.trim_start_matches('/');
            if has_head(model, name) {
                (routes, head) = (&self.paths[HEAD_PATH], Some(name));
            }
        }
        let (path, route) =
            routes.iter().find(|(_, route)| route.method() == method).ok_or_else(|| {
                Refusal::new(
                    Cause::Method,
                    "the route does not take this method",
                    format_args!("use {}", allowed(routes)),
                )
            })?;
        if let Some(verb) = path.find(':').map(|colon| &path[colon..]) {
            let last = if version.is_some() { &mut version } else { &mut model };
            *last = Some(last.and_then(|last| last.strip_suffix(verb)).ok_or_else(|| {
                Refusal::new(
                    Cause::NotFound,
                    "there is no such route",
                    format_args!("end the path with {verb}"),
                )
            })?);
        }
        if version.is_some_and(|version| version != "1") {
            return Err(Refusal::new(
                Cause::NotFound,
                "there is no such version",
                "a model has only version 1",
            ));
        }
        Ok((path, route, Names { model: model.map(str::to_owned), head: head.map(str::to_owned) }))
    }

    async fn reply(
        &self,
        route: &Route,
        names: Names,
        Parts { headers, extensions, .. }: &Parts,
        body: Body,
        visit: &mut Visit<'_>,
    ) -> Result<Body> {
        self.access.check_origin(headers, extensions.get::<OnLoopback>().is_some())?;
        if route.needs_key {
            self.access.check_key(headers)?;
        }
        let Exchange { catalog, limits, .. } = &*self.exchange;
        match &route.handler {
            Handler::Get(get) => {
                // The refusal of an unknown name lists the known ones, which only a holder of the key may see.
                let scope = catalog.scope(names.model.as_deref(), names.head.as_deref());
                let scope =
                    scope.or_else(|unknown| self.access.check_key(headers).and(Err(unknown)))?;
                Ok(get(scope, limits).await?.into())
            }
            Handler::Post(post) => {
                check_media_type(headers, route.dialect)?;
                self.exchange.answer(&**post, names, body, visit).await.map(Body::new)
            }
        }
    }
}

fn refuse(refusal: &Refusal, dialect: Dialect, routes: &[(String, Arc<Route>)]) -> Response {
    let advice = match refusal.cause {
        Cause::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer".to_owned())]),
        Cause::Overloaded => Some([(RETRY_AFTER, "1".to_owned())]),
        Cause::Method => Some([(ALLOW, allowed(routes))]),
        _ => None,
    };
    let body = refusal.body(dialect).to_string();
    (refusal.cause.status(dialect), [(CONTENT_TYPE, JSON)], advice, body).into_response()
}

fn allowed(routes: &[(String, Arc<Route>)]) -> String {
    Vec::from_iter(routes.iter().map(|(_, route)| method_name(&route.method()))).join(", ")
}

/// A client may make up a method, and that must not reach the log.
fn method_name(method: &Method) -> &'static str {
    let known = ["GET", "POST", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"];
    known.into_iter().find(|name| method == name).unwrap_or("-")
}

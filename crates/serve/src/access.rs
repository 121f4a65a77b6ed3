//! Who may call: the API key, and the origins of pages in a browser.

use std::net::IpAddr;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue, Method, Uri};
use tower_http::cors::{AllowHeaders, AllowOrigin, Any, CorsLayer};

use crate::error::Error;
use crate::refusal::{Cause, Refusal, Result};

/// Marks a request that came to a listener on a loopback address.
#[derive(Clone, Copy)]
pub(crate) struct OnLoopback;

#[derive(Clone, Default)]
pub(crate) struct Access {
    /// Digests compare in constant time, and have one length whatever the key's is.
    key: Option<blake3::Hash>,
    origins: Vec<HeaderValue>,
}

impl Access {
    pub fn new(key: Option<&str>, origins: &[String]) -> Result<Self, Error> {
        if key.is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            let remedy =
                "choose a key of ASCII letters, digits and punctuation, which a header can carry";
            return Err(Error::setting(
                "the API key is empty, or has a space or another unfit character",
                remedy,
            ));
        }
        let origins =
            origins.iter().map(|origin| parse_origin(origin)).collect::<Result<_, _>>()?;
        Ok(Self { key: key.map(|key| blake3::hash(key.as_bytes())), origins })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn check_key(&self, headers: &HeaderMap) -> Result<()> {
        let Some(key) = self.key else { return Ok(()) };
        let credentials =
            headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        let problem = match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        {
            Some((_, given)) if blake3::hash(given.trim().as_bytes()) == key => return Ok(()),
            Some(_) => "the API key is wrong",
            None => "this server needs an API key",
        };
        Err(Refusal::new(Cause::Unauthorized, problem, "send it as `Authorization: Bearer KEY`"))
    }

    /// Refuses a page of another origin. CORS alone would only hide the reply, after the work was done.
    pub fn check_origin(&self, headers: &HeaderMap, is_on_loopback: bool) -> Result<()> {
        let Some(origin) = headers.get(ORIGIN) else { return Ok(()) };
        if self.origins.iter().any(|allowed| allowed == origin || allowed == "*") {
            return Ok(());
        }
        let authority =
            Uri::try_from(origin.as_bytes()).ok().and_then(|uri| uri.into_parts().authority);
        let is_own = authority.is_some_and(|authority| {
            // A proxy may have rewritten Host, so the browser's own word counts too.
            let is_same = headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin")
                || headers.get(HOST).is_some_and(|host| host == authority.as_str());
            // Any site can make its own name resolve to loopback (DNS rebinding), but it cannot know a key.
            is_same && (self.has_key() || !is_on_loopback || is_loopback(authority.host()))
        });
        if is_own {
            return Ok(());
        }
        let remedy = "start the server with --cors-allow-origin for that origin";
        Err(Refusal::new(
            Cause::Forbidden,
            "a page of another origin may not call this server",
            remedy,
        ))
    }

    /// The layer that tells browsers which origins are allowed, if any is.
    pub fn cors(&self) -> Option<CorsLayer> {
        let origins = match &self.origins[..] {
            [] => return None,
            origins if origins.iter().any(|origin| origin == "*") => AllowOrigin::any(),
            origins => AllowOrigin::list(origins.to_vec()),
        };
        let layer =
            CorsLayer::new().allow_origin(origins).allow_methods([Method::GET, Method::POST]);
        let layer = layer.allow_headers(AllowHeaders::mirror_request()).expose_headers(Any);
        Some(layer.max_age(Duration::from_secs(600)))
    }
}

/// An origin as a browser spells it: in lower case, and with no path.
fn parse_origin(given: &str) -> Result<HeaderValue, Error> {
    let origin = given.trim_end_matches('/').to_ascii_lowercase();
    let is_origin = |uri: Uri| {
        let parts = uri.scheme().zip(uri.authority());
        parts.is_some_and(|(scheme, authority)| origin == format!("{scheme}://{authority}"))
    };
    let is_valid = origin == "*" || !origin.contains('*') && origin.parse().is_ok_and(is_origin);
    HeaderValue::try_from(&origin).ok().filter(|_| is_valid).ok_or_else(|| {
        let remedy =
            "give a scheme, a host and any port, as in https://example.org:8443, or * for all";
        Error::setting(format!("{given:?} is not an origin"), remedy)
    })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || host.ends_with(".localhost") || address.is_ok_and(|it| it.is_loopback())
}

//! Requests: certificates, proxies, redirects, the token and retries.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{Method, Request};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};
use url::{Position, Url};

use super::Settings;
use crate::Error;
use crate::error::Cause;
use crate::fetch::handle::without_secrets;

pub(super) type Response = ureq::http::Response<Body>;

const MAX_REDIRECTS: usize = 10;
/// How many failures in a row are retried.
const MAX_RETRIES: u32 = 4;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

const CHECK_NETWORK: &str = "check the network and any proxy, and try again";
pub(super) const CHECK_ADDRESS: &str = "check the address";

/// Why one attempt failed.
pub(super) enum Failure {
    /// Another attempt may do better, after the wait that the server asked for, if any.
    Transient { problem: Cause, wait: Option<Duration> },
    /// It broke off, but got further than any attempt before it.
    Advanced,
    /// Another attempt would end the same way.
    Permanent { problem: Cause, remedy: &'static str },
    /// The trouble is on this machine.
    Local(Error),
}

impl Failure {
    pub fn transient(problem: impl Into<Cause>) -> Self {
        Self::Transient { problem: problem.into(), wait: None }
    }

    pub fn permanent(problem: impl Into<Cause>, remedy: &'static str) -> Self {
        Self::Permanent { problem: problem.into(), remedy }
    }

    /// What an unwanted status means.
    pub fn from_status(response: &Response) -> Self {
        let problem = format!("the server answered {}", response.status());
        match response.status().as_u16() {
            408 | 429 | 500.. => {
                let seconds = header(response, "retry-after").and_then(|text| text.parse().ok());
                Self::Transient { problem: problem.into(), wait: seconds.map(Duration::from_secs) }
            }
            401 | 403 => Self::permanent(
                problem,
                "check the spelling; for a private or gated model on huggingface.co, set HF_TOKEN",
            ),
            _ => Self::permanent(problem, CHECK_ADDRESS),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Local(error)
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        let is_tls = |cause: &io::Error| cause.get_ref().is_some_and(|e| e.is::<rustls::Error>());
        let trust = "add the certificate of the server or proxy to the system's store";
        match error {
            ureq::Error::Io(cause) if is_tls(&cause) => Self::permanent(cause, trust),
            ureq::Error::Tls(_) | ureq::Error::Rustls(_) => Self::permanent(error, trust),
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Self::permanent(error, CHECK_ADDRESS),
            ureq::Error::InvalidProxyUrl => {
                Self::permanent(error, "correct HTTPS_PROXY, HTTP_PROXY or ALL_PROXY")
            }
            ureq::Error::Io(cause) => Self::transient(cause),
            _ => Self::transient(error),
        }
    }
}

pub(crate) struct Client {
    pub(super) settings: Settings,
    agent: Agent,
}

impl Client {
    pub fn new(settings: &Settings) -> Self {
        // Naming the provider leaves the process-wide default to the program that uses us.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .provider(TlsProvider::Rustls)
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::PlatformVerifier)
            .build();
        let timeout = Some(settings.timeout);
        let config = Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("diptych/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .build();
        Self { settings: settings.clone(), agent: config.new_agent() }
    }

    /// Follows redirects until a response is not one, or `is_enough`. They are followed here so
    /// that the token goes to the hub's own origin and to no other.
    pub(super) fn request(
        &self,
        method: Method,
        address: &str,
        headers: &[(&str, String)],
        is_enough: fn(&Response) -> bool,
    ) -> Result<Response, Failure> {
        let mut target = Url::parse(address).map_err(|e| Failure::permanent(e, CHECK_ADDRESS))?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&method, &target, headers)?;
            if !response.status().is_redirection() || is_enough(&response) {
                return Ok(response);
            }
            let next = header(&response, "location").and_then(|to| redirect(&target, to));
            let next = next.ok_or_else(|| Failure::from_status(&response))?;
            if target.scheme() == "https" && next.scheme() != "https" {
                return Err(Failure::permanent("it redirects from https to http", CHECK_ADDRESS));
            }
            target = next;
        }
        Err(Failure::permanent("it redirects too many times", CHECK_ADDRESS))
    }

    /// Repeats `attempt`, with growing waits, while its failures look temporary.
    pub(super) fn retry<T>(
        &self,
        address: &str,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let url = without_secrets(address);
        let mut retries = 0;
        let (problem, remedy) = loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Local(error)) => return Err(error),
                Err(Failure::Permanent { problem, remedy }) => break (problem, remedy),
                Err(Failure::Transient { problem, .. }) if retries == MAX_RETRIES => {
                    break (problem, CHECK_NETWORK);
                }
                Err(Failure::Transient { problem, wait }) => {
                    if retries == 0 {
                        log::warn!("{url}: {problem}; trying again");
                    }
                    let backoff = self.settings.retry_delay.saturating_mul(1 << retries);
                    thread::sleep(wait.map_or(backoff, |wait| wait.min(MAX_RETRY_AFTER)));
                    retries += 1;
                }
                Err(Failure::Advanced) => {
                    log::warn!("{url}: the download broke off; carrying on");
                    retries = 0;
                }
            }
        };
        Err(Error::download(url, problem, remedy))
    }

    fn send(
        &self,
        method: &Method,
        target: &Url,
        headers: &[(&str, String)],
    ) -> Result<Response, ureq::Error> {
        // A compressed body would have neither the file's length nor its byte ranges.
        let mut request = Request::builder()
            .method(method)
            .uri(&target[..Position::AfterQuery])
            .header("accept-encoding", "identity");
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        if let Some(value) = authorization(&self.settings, target) {
            request = request.header("authorization", value);
        }
        let proxy = self.settings.proxies.choose(target)?;
        self.agent.run(self.agent.configure_request(request.body(())?).proxy(proxy).build())
    }
}

/// The token for the hub's own origin, and otherwise the credentials in the URL, if there are any.
fn authorization(settings: &Settings, target: &Url) -> Option<String> {
    let is_hub = Url::parse(&settings.endpoint).is_ok_and(|hub| hub.origin() == target.origin());
    if let Some(token) = settings.token.as_ref().filter(|_| is_hub) {
        return Some(format!("Bearer {token}"));
    }
    // Parsing percent-encodes characters such as `=` in a password, and `ureq` would send them so.
    let credentials = format!("{}:{}", target.username(), target.password().unwrap_or_default());
    let decoded = Vec::from_iter(percent_decode_str(&credentials));
    (credentials != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(decoded)))
}

/// Where a redirect from `base` leads, unless that is not an HTTP address.
fn redirect(base: &Url, location: &str) -> Option<Url> {
    base.join(location).ok().filter(|next| ["http", "https"].contains(&next.scheme()))
}

pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn number(response: &Response, name: &str) -> Option<u64> {
    header(response, name)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples are those of RFC 3986, section 5.4.1.
    #[test]
    fn redirects_resolve_against_the_request() {
        let base = Url::parse("http://a/b/c/d;p?q").unwrap();
        for (location, expected) in [
            ("g", "http://a/b/c/g"),
            ("./g", "http://a/b/c/g"),
            ("/g", "http://a/g"),
            ("//g", "http://g/"),
            ("?y", "http://a/b/c/d;p?y"),
            ("../../g", "http://a/g"),
            ("https://h/i?j", "https://h/i?j"),
        ] {
            assert_eq!(redirect(&base, location).unwrap().as_str(), expected);
        }
        assert_eq!(redirect(&base, "g:h"), None);
    }

    fn authorization_for(url: &str) -> Option<String> {
        let (endpoint, token) = ("https://hub.example".into(), Some("secret".into()));
        authorization(
            &Settings { endpoint, token, ..Settings::from_environment() },
            &url.parse().unwrap(),
        )
    }

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let same = |url| authorization_for(url).is_some_and(|value| value == "Bearer secret");
        assert!(same("https://HUB.example:443/file"));
        assert!(!same("http://hub.example/file"));
        assert!(!same("https://hub.example:444/file"));
        assert!(!same("https://cdn.hub.example/file"));
        assert!(!same("https://hub.example@other.example/file"));
    }

    /// The first example is that of RFC 7617, and the second what `printf me:pw== | base64` prints.
    #[test]
    fn credentials_in_a_url_are_sent_decoded() {
        for (url, expected) in [
            ("https://Aladdin:open%20sesame@h/", Some("Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==")),
            ("https://me:pw==@h/", Some("Basic bWU6cHc9PQ==")),
            ("https://h/", None),
        ] {
            assert_eq!(authorization_for(url).as_deref(), expected);
        }
    }
}

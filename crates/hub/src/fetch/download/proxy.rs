//! Which proxy a request goes through. `ureq`'s own reading of the environment ignores the URL's
//! scheme and passes over a malformed setting, so this follows curl's rules instead.

use ureq::Proxy;
use url::{Host, Url};

#[derive(Clone)]
pub(crate) struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl Proxies {
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| lookup(name).or_else(|| lookup(&name.to_uppercase()));
        let or_general = |name| either_case(name).or_else(|| either_case("all_proxy"));
        Self {
            http: or_general("http_proxy"),
            https: or_general("https_proxy"),
            exceptions: either_case("no_proxy").unwrap_or_default().to_lowercase(),
        }
    }

    pub fn choose(&self, target: &Url) -> Result<Option<Proxy>, ureq::Error> {
        let host = target.host_str().unwrap_or_default();
        let is_exception = self.exceptions.split(',').map(str::trim).any(|exception| {
            let domain = exception.trim_start_matches(['*', '.']);
            exception == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        });
        // For a proxy, loopback would be its own machine.
        let is_loopback = match target.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => host == "localhost",
        };
        if is_exception || is_loopback {
            return Ok(None);
        }
        let address = if target.scheme() == "https" { &self.https } else { &self.http };
        address.as_deref().map(Proxy::new).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_chooses_the_proxy_and_exceptions_cover_subdomains() {
        let proxies = Proxies::from_variables(|name| match name {
            "HTTPS_PROXY" => Some("http://secure:3128".into()),
            "all_proxy" => Some("socks5h://general:1080".into()),
            "no_proxy" => Some("inside.example, .lan".into()),
            _ => None,
        });
        for (target, expected) in [
            ("https://hub.example/a", Some("secure")),
            ("http://hub.example/a", Some("general")),
            ("https://not-inside.example/a", Some("secure")),
            ("https://inside.example/a", None),
            ("https://models.inside.example/a", None),
            ("http://nas.lan/a", None),
            ("http://127.0.0.1:8000/a", None),
            ("http://[::1]:8000/a", None),
            ("https://xn--bcher-kva.example/a", Some("secure")),
        ] {
            let proxy = proxies.choose(&target.parse().unwrap()).unwrap();
            assert_eq!(proxy.as_ref().map(Proxy::host), expected, "{target}");
        }
    }

    #[test]
    fn a_malformed_proxy_is_an_error_and_not_a_direct_connection() {
        let proxies =
            Proxies::from_variables(|name| (name == "ALL_PROXY").then(|| "ftp://p".into()));
        assert!(proxies.choose(&"https://hub.example".parse().unwrap()).is_err());
    }
}

//! The little that downloads need to know of URLs, on top of `http::Uri`.

use std::net::IpAddr;

use ureq::http::Uri;

/// Whether a request to `a` reaches the same server as one to `b`.
pub(super) fn same_origin(a: &Uri, b: &Uri) -> bool {
    let origin = |url: &Uri| {
        let port = url.port_u16().unwrap_or(if is_https(url) { 443 } else { 80 });
        (is_https(url), url.host().map(str::to_ascii_lowercase), port)
    };
    origin(a) == origin(b)
}

pub(super) fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub(super) fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Where a redirect from `base` leads.
pub(super) fn join(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (base.scheme_str()?, base.authority()?);
    let joined = if location.starts_with("http://") || location.starts_with("https://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.starts_with('?') {
        format!("{scheme}://{authority}{}{location}", base.path())
    } else {
        let mut names: Vec<_> = base.path().split('/').skip(1).collect();
        names.pop();
        let mut rest = location.trim_start_matches("./");
        while let Some(below) = rest.strip_prefix("../") {
            names.pop();
            rest = below;
        }
        names.push(rest);
        format!("{scheme}://{authority}/{}", names.join("/"))
    };
    joined.parse().ok()
}

/// Percent-encodes one name of a path.
pub(super) fn encode(name: &str) -> String {
    let encode_byte = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(encode_byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples are those of RFC 3986, section 5.4.1.
    #[test]
    fn redirects_resolve_against_the_request() {
        let base = Uri::from_static("http://a/b/c/d;p?q");
        for (location, expected) in [
            ("g", "http://a/b/c/g"),
            ("./g", "http://a/b/c/g"),
            ("/g", "http://a/g"),
            ("//g", "http://g/"),
            ("?y", "http://a/b/c/d;p?y"),
            ("../../g", "http://a/g"),
            ("https://h/i?j", "https://h/i?j"),
        ] {
            assert_eq!(join(&base, location).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        let hub = Uri::from_static("https://hub.example");
        let same = |url| same_origin(&hub, &Uri::from_static(url));
        assert!(same("https://HUB.example:443/file"));
        assert!(!same("http://hub.example/file"));
        assert!(!same("https://hub.example:444/file"));
        assert!(!same("https://cdn.hub.example/file"));
        assert!(!same("https://hub.example@other.example/file"));
    }
}

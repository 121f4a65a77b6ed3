//! What to ask for when a handle is a URL, by TF Hub's protocol.

use super::Digest;
use crate::Error;
use crate::fetch::handle::{is_archive_name, without_secrets};

/// The URL of an archive, and the digest that the handle demands of it.
#[derive(Debug, PartialEq)]
pub(crate) struct ArchiveUrl {
    pub address: String,
    pub digest: Option<Digest>,
}

impl ArchiveUrl {
    /// A handle may end in `#sha256=DIGEST`.
    pub fn parse(handle: &str) -> Result<Self, Error> {
        let Some((url, fragment)) = handle.split_once('#') else {
            return Ok(Self { address: address(handle), digest: None });
        };
        // A typo here must not turn the check off.
        let digest = fragment.strip_prefix("sha256=").and_then(Digest::parse_sha256).ok_or_else(|| Error::Download {
            url: without_secrets(handle),
            problem: format!("{fragment:?}, after the #, is not a digest"),
            remedy: "end the URL in #sha256= and the 64 digits that `sha256sum` or `diptych pack` prints",
        })?;
        Ok(Self { address: address(url), digest: Some(digest) })
    }
}

fn address(url: &str) -> String {
    if let Some(model) = url.strip_prefix("https://hub.tensorflow.google.cn/") {
        return format!("https://gcs.tensorflow.google.cn/tfhub-modules/{model}.tar.gz");
    } else if let Some(object) = url.strip_prefix("gs://") {
        return format!("https://storage.googleapis.com/{object}");
    }
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    // A URL that names the archive itself may be signed, and another parameter would void its signature.
    if is_archive_name(path)
        || query.split('&').any(|parameter| parameter.starts_with("tf-hub-format="))
    {
        return url.to_owned();
    }
    let separator = if query.is_empty() { "" } else { "&" };
    format!("{path}?{query}{separator}tf-hub-format=compressed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_page_is_asked_for_its_archive() {
        for (handle, expected) in [
            ("https://h/org/model/4", "https://h/org/model/4?tf-hub-format=compressed"),
            ("https://h/model?lang=en", "https://h/model?lang=en&tf-hub-format=compressed"),
            (
                "https://h/model?tf-hub-format=compressed",
                "https://h/model?tf-hub-format=compressed",
            ),
            ("https://h/model.tar.gz?signature=1", "https://h/model.tar.gz?signature=1"),
            (
                "https://hub.tensorflow.google.cn/a/b/1",
                "https://gcs.tensorflow.google.cn/tfhub-modules/a/b/1.tar.gz",
            ),
            ("gs://bucket/model.tgz", "https://storage.googleapis.com/bucket/model.tgz"),
        ] {
            assert_eq!(
                ArchiveUrl::parse(handle).unwrap(),
                ArchiveUrl { address: expected.into(), digest: None }
            );
        }
    }
}

//! The digests by which a Hugging Face hub names files.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::Sha256;

/// SHA-256 for a large file, or Git's SHA-1 of a blob for a small one, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digest(String);

impl Digest {
    const SHA1_DIGITS: usize = 40;
    const SHA256_DIGITS: usize = 64;

    /// Reads an entity tag, or the name of a blob in Hugging Face's cache.
    pub fn parse(tag: &str) -> Option<Self> {
        let digits = tag.trim_start_matches("W/").trim_matches('"');
        let is_digest = [Self::SHA1_DIGITS, Self::SHA256_DIGITS].contains(&digits.len())
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_digest.then(|| Self(digits.to_ascii_lowercase()))
    }

    pub fn parse_sha256(digits: &str) -> Option<Self> {
        Self::parse(digits).filter(|digest| digest.0.len() == Self::SHA256_DIGITS)
    }

    pub fn sha256_of(path: &Path) -> io::Result<Self> {
        hash::<Sha256>("", path).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `path` can be read, and has this digest.
    pub fn matches(&self, path: &Path) -> bool {
        let found = if self.0.len() == Self::SHA1_DIGITS {
            path.metadata().and_then(|file| hash::<Sha1>(&format!("blob {}\0", file.len()), path))
        } else {
            hash::<Sha256>("", path)
        };
        found.is_ok_and(|found| found == self.0)
    }
}

fn hash<H: sha2::Digest>(header: &str, path: &Path) -> io::Result<String> {
    let mut hasher = H::new_with_prefix(header);
    let mut reader = BufReader::with_capacity(256 << 10, File::open(path)?);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let count = chunk.len();
        reader.consume(count);
    }
    Ok(hex(&hasher.finalize()))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The digests are what `git hash-object` and `sha256sum` print.
    #[test]
    fn tags_are_git_blob_or_sha256_digests() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let tags = [
            "W/\"ce013625030ba8dba906f756967f9e9ca394464a\"",
            "\"5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03\"",
        ];
        for (text, expected) in [("hello\n", true), ("jello\n", false)] {
            std::fs::write(&file, text).unwrap();
            for tag in tags {
                assert_eq!(Digest::parse(tag).unwrap().matches(file.path()), expected);
            }
        }
        assert_eq!(Digest::parse("\"5f3a-1b\""), None);
    }
}

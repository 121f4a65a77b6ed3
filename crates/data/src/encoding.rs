//! Text encodings and their names.

use std::fmt;
use std::str::FromStr;

use diptych_error::ErrorKind;
use encoding_rs::{UTF_16BE, UTF_16LE};
use serde::{Serialize, Serializer};

use crate::excerpt::excerpt;

/// A text encoding. It parses from a label of the WHATWG Encoding Standard, such as `gbk` or `latin1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl Encoding {
    /// UTF-8.
    pub const UTF_8: Self = Self(&encoding_rs::UTF_8_INIT);
    /// GB18030, which includes GBK and GB2312.
    pub const GB18030: Self = Self(&encoding_rs::GB18030_INIT);
    /// Windows-1252, which includes Latin-1.
    pub const WINDOWS_1252: Self = Self(&encoding_rs::WINDOWS_1252_INIT);

    /// Decodes `bytes`, or gives them back if they are invalid.
    pub(crate) fn decode(self, bytes: Vec<u8>) -> Result<String, Vec<u8>> {
        if self == Self::UTF_8 || bytes.is_ascii() {
            return String::from_utf8(bytes).map_err(|error| error.into_bytes());
        }
        let text = self.0.decode_without_bom_handling_and_without_replacement(&bytes);
        text.map(String::from).ok_or(bytes)
    }

    pub(crate) fn is_utf16(self) -> bool {
        [UTF_16LE, UTF_16BE].contains(&self.0)
    }
}

/// A name that is not an [`Encoding`]'s.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a known encoding\nhelp: name one such as gb18030, windows-1252 or utf-16le")]
pub struct UnknownEncoding(String);

diptych_error::impl_reason_and_remedy!(UnknownEncoding);

impl UnknownEncoding {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        ErrorKind::BadSetting
    }
}

impl FromStr for Encoding {
    type Err = UnknownEncoding;

    fn from_str(name: &str) -> Result<Self, UnknownEncoding> {
        let label = name.to_lowercase().replace('_', "-");
        // Python's and Windows' names for these encodings.
        let label = match label.as_str() {
            "utf-8-sig" => "utf-8",
            "utf16" | "utf-16-le" => "utf-16le",
            "utf-16-be" => "utf-16be",
            "latin-1" => "latin1",
            "cp936" => "gbk",
            "cp950" => "big5",
            "cp932" => "shift-jis",
            _ => name,
        };
        // Lines are found before they are decoded, which needs line ends that are ASCII.
        encoding_rs::Encoding::for_label(label.as_bytes())
            .map(Self)
            .filter(|found| found.0.is_ascii_compatible() || found.is_utf16())
            .ok_or_else(|| UnknownEncoding(excerpt(name)))
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl Serialize for Encoding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

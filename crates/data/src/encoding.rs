//! Which encoding a file has. `encoding_rs` decodes, and `chardetng` guesses.

use std::fmt;
use std::str::FromStr;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use diptych_error::ErrorKind;
use encoding_rs::{GBK, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Serialize, Serializer};

use crate::error::excerpt;

/// A guess is made from this much of the words that are not ASCII.
const SAMPLE_BYTES: usize = 16 << 10;
/// Fewer bytes beyond ASCII than this may be stray ones, or the end of a file that was cut.
const STRAY_BYTES: usize = 8;
/// With fewer beyond ASCII, the detector can take Korean for Chinese, or Czech for French.
const TELLING_CHARACTERS: usize = 32;
/// Regions with encodings that differ in some letters, but not in quotes and dashes.
const RIVALS_OF_WINDOWS_1252: [&str; 4] = ["cz", "tr", "lt", "ru"];
/// So many bytes of a two-byte encoding are valid UTF-8 by chance about once in 10⁹ times.
const CONVINCING_UTF8_BYTES: usize = 24;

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

    /// The text of `bytes`, or else the bytes.
    pub(crate) fn decode(self, bytes: Vec<u8>) -> Result<String, Vec<u8>> {
        if self == Self::UTF_8 || bytes.is_ascii() {
            return String::from_utf8(bytes).map_err(|error| error.into_bytes());
        }
        let text = self.0.decode_without_bom_handling_and_without_replacement(&bytes);
        text.map(String::from).ok_or(bytes)
    }

    /// Whether `bytes` are valid UTF-8 in a way that text in this encoding would not be by chance.
    pub(crate) fn is_belied_by(self, bytes: &[u8]) -> bool {
        let beyond_ascii = count_beyond_ascii(bytes);
        str::from_utf8(bytes).is_ok()
            && beyond_ascii >= if self.0.is_single_byte() { 1 } else { CONVINCING_UTF8_BYTES }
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
        // Python's and Windows' names for them.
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
        // Lines are found before they are decoded, which the others would not allow.
        encoding_rs::Encoding::for_label(label.as_bytes())
            .filter(|found| found.is_ascii_compatible() || [UTF_16LE, UTF_16BE].contains(found))
            .map(Self)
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

/// The first words of a file that are not ASCII.
pub(crate) struct Sample(Vec<u8>);

pub(crate) enum Guess {
    Certain(Encoding),
    Possible(Encoding),
    DamagedUtf8,
}

impl Sample {
    /// Takes them from `text`, which may end in the middle of a character.
    pub(crate) fn new(text: [&[u8]; 2]) -> Self {
        // No encoding has these bytes inside a character.
        let words = text.into_iter().flat_map(|part| part.split(|&byte| byte < b'0'));
        let spaced = words.filter(|word| !word.is_ascii()).flat_map(|word| word.iter().chain(b" "));
        Self(spaced.copied().take(SAMPLE_BYTES).collect())
    }

    /// Whether this is UTF-8, though the user `named` another encoding, perhaps for another file.
    pub(crate) fn overrules(&self, named: Encoding) -> bool {
        let words = self.0.trim_ascii_end();
        let whole = match str::from_utf8(words) {
            Err(cut) if cut.error_len().is_none() && words.len() > CONVINCING_UTF8_BYTES => {
                &words[..cut.valid_up_to()]
            }
            _ => words,
        };
        // Chance gives UTF-8's characters of two bytes, but hardly its longer ones.
        named.is_belied_by(whole)
            || str::from_utf8(whole).is_ok_and(|text| text.chars().any(|c| c.len_utf8() > 2))
    }

    /// The encoding of a sample that is not UTF-8.
    pub(crate) fn guess(&self) -> Guess {
        let beyond_ascii = count_beyond_ascii(&self.0);
        let not_utf8: usize = self.0.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
        if 3 * not_utf8 < beyond_ascii {
            return Guess::DamagedUtf8;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&self.0, false);
        let guess =
            |region: Option<&str>| detector.guess(region.map(str::as_bytes), Utf8Detection::Deny);
        let text = |encoding: &'static encoding_rs::Encoding| {
            encoding.decode_without_bom_handling(&self.0).0
        };
        let agrees = |region| text(guess(Some(region))) == text(WINDOWS_1252);
        let found = guess(None);
        if found == GBK {
            let is_certain = beyond_ascii >= 2 * TELLING_CHARACTERS;
            return if is_certain {
                Guess::Certain(Encoding::GB18030)
            } else {
                Guess::Possible(Encoding::GB18030)
            };
        }
        let has_no_rival =
            || beyond_ascii >= STRAY_BYTES && RIVALS_OF_WINDOWS_1252.into_iter().all(agrees);
        match found == WINDOWS_1252 && (beyond_ascii >= TELLING_CHARACTERS || has_no_rival()) {
            true => Guess::Certain(Encoding::WINDOWS_1252),
            false => Guess::Possible(Encoding(found)),
        }
    }
}

fn count_beyond_ascii(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| !byte.is_ascii()).count()
}

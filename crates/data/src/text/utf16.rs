//! `encoding_rs_io` decodes UTF-16, but writes U+FFFD for damage, which a sound file may hold too. To tell
//! them apart, the file's own U+FFFD passes through the decoder as NUL, and its NUL, also a fault, as U+FFFD.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::encoding::Encoding;
use crate::error::Problem;

/// The state of a stream that is being decoded from UTF-16.
#[derive(Default)]
pub(super) struct Utf16 {
    has_nul: Arc<AtomicBool>,
}

impl Utf16 {
    /// `source` as UTF-8, whose lines must then be given to [`Self::restore`].
    pub(super) fn to_utf8<R: Read>(&self, source: R, encoding: Encoding) -> impl Read + use<R> {
        let unit =
            if encoding.0 == encoding_rs::UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        // The decoder drops one byte-order mark. It gets this one, since the file's is dropped with its line.
        let source = io::Cursor::new(unit(0xFEFF)).chain(source);
        let swapped = Swapped { source, replacement: unit(0xFFFD), has_nul: self.has_nul.clone() };
        // The buffer keeps the decoder's reads of odd lengths from splitting a code unit.
        DecodeReaderBytesBuilder::new().encoding(Some(encoding.0)).build(BufReader::new(swapped))
    }

    /// Puts the file's own U+FFFD back into `text`, or else gives a fault and its offset.
    /// In a file with both kinds of fault, damage may be reported as a NUL.
    pub(super) fn restore(&self, text: &mut String) -> Option<(usize, Problem)> {
        match text.find('\u{FFFD}') {
            Some(at) if self.has_nul.load(Ordering::Relaxed) => return Some((at, Problem::Nul)),
            Some(at) => {
                return Some((at, Problem::InvalidText { encoding: "UTF-16", guess: None }));
            }
            None if text.contains('\0') => *text = text.replace('\0', "\u{FFFD}"),
            None => {}
        }
        None
    }
}

struct Swapped<R> {
    source: R,
    replacement: [u8; 2],
    has_nul: Arc<AtomicBool>,
}

impl<R: Read> Read for Swapped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.source.read(buffer)?;
        let mut rest_of_unit = self.source.by_ref().take(count as u64 % 2);
        count += io::copy(&mut rest_of_unit, &mut &mut buffer[count..])? as usize;
        for unit in buffer[..count].as_chunks_mut().0 {
            *unit = match *unit {
                [0, 0] => {
                    self.has_nul.store(true, Ordering::Relaxed);
                    self.replacement
                }
                unit if unit == self.replacement => [0, 0],
                unit => unit,
            };
        }
        Ok(count)
    }
}

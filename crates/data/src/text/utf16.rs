//! `encoding_rs_io` decodes UTF-16, but writes U+FFFD for damage, which a sound file may hold too. To tell
//! them apart, the file's own U+FFFD passes through the decoder as NUL, and its NUL, also a fault, as U+FFFD.

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::encoding::Encoding;

/// `source` as UTF-8, whose lines must then be given to [`restore`].
pub(super) fn to_utf8(source: impl Read, encoding: Encoding) -> impl Read {
    let unit =
        if encoding.0 == encoding_rs::UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    // The decoder drops one byte-order mark. It gets this one, since the file's is dropped with its line.
    let source = io::Cursor::new(unit(0xFEFF)).chain(source);
    // The buffer keeps the decoder's reads of odd lengths from splitting a code unit.
    let swapped = BufReader::new(Swapped { source, replacement: unit(0xFFFD) });
    DecodeReaderBytesBuilder::new().encoding(Some(encoding.0)).build(swapped)
}

/// Puts the file's own U+FFFD back into `text`, or else gives the offset of a fault.
pub(super) fn restore(text: &mut String) -> Option<usize> {
    let fault = text.find('\u{FFFD}');
    if fault.is_none() && text.contains('\0') {
        *text = text.replace('\0', "\u{FFFD}");
    }
    fault
}

struct Swapped<R> {
    source: R,
    replacement: [u8; 2],
}

impl<R: Read> Read for Swapped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.source.read(buffer)?;
        let mut rest_of_unit = self.source.by_ref().take(count as u64 % 2);
        count += io::copy(&mut rest_of_unit, &mut &mut buffer[count..])? as usize;
        for unit in buffer[..count].as_chunks_mut().0 {
            *unit = match *unit {
                [0, 0] => self.replacement,
                unit if unit == self.replacement => [0, 0],
                unit => unit,
            };
        }
        Ok(count)
    }
}

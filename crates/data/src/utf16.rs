use std::io::{self, BufRead, Read};

/// Never part of UTF-8. It stands for a broken code unit, so that the reader above, which counts
/// lines, is the one to report it.
const INVALID: u8 = 0xFF;

/// Gives a UTF-16 stream as UTF-8.
pub(crate) struct Utf16Reader<R> {
    source: R,
    unit: fn([u8; 2]) -> u16,
    /// Bytes of a character that the last read cut in two.
    undecoded: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Utf16Reader<R> {
    pub(crate) fn new(source: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { source, unit, undecoded: Vec::new(), decoded: io::Cursor::default() }
    }

    /// Decodes the source's next block; false at its end.
    fn refill(&mut self) -> io::Result<bool> {
        let block = self.source.fill_buf()?;
        let length = block.len();
        self.undecoded.extend_from_slice(block);
        self.source.consume(length);
        if length == 0 {
            let cut_short = !std::mem::take(&mut self.undecoded).is_empty();
            self.decoded = io::Cursor::new(if cut_short { vec![INVALID] } else { Vec::new() });
            return Ok(cut_short);
        }

        let mut units: Vec<u16> =
            self.undecoded.as_chunks().0.iter().map(|&pair| (self.unit)(pair)).collect();
        units.pop_if(|last| (0xD800..0xDC00).contains(last));
        self.undecoded.drain(..2 * units.len());
        let mut decoded = Vec::with_capacity(length);
        for character in char::decode_utf16(units) {
            match character {
                Ok(character) => decoded.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => decoded.push(INVALID),
            }
        }
        self.decoded = io::Cursor::new(decoded);
        Ok(true)
    }
}

impl<R: BufRead> Read for Utf16Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && self.refill()? {}
        self.decoded.read(buffer)
    }
}

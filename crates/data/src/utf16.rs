use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Never part of UTF-8. It stands for a broken code unit, so that the reader above, which counts
/// lines, is the one to report it.
const INVALID: u8 = 0xFF;
const BLOCK_BYTES: usize = 8 << 10;

/// Gives a UTF-16 stream as UTF-8.
pub(crate) struct Utf16Reader<R> {
    source: R,
    /// Until the source has ended.
    decoder: Option<Decoder>,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Utf16Reader<R> {
    pub(crate) fn new(source: R, encoding: &'static Encoding) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        Self { source, decoder, decoded: io::Cursor::default() }
    }
}

impl<R: BufRead> Read for Utf16Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (block, mut decoded) = (self.source.fill_buf()?, vec![0; BLOCK_BYTES]);
            let is_last = block.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(block, &mut decoded, is_last);
            self.source.consume(read);
            decoded.truncate(written);
            match result {
                DecoderResult::Malformed(..) => decoded.push(INVALID),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            self.decoded = io::Cursor::new(decoded);
        }
        self.decoded.read(buffer)
    }
}

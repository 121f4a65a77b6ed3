//! A WordPiece vocabulary, for finding the longest piece that a text starts with.

use ahash::AHashMap;

/// Pieces of up to this many bytes are keyed by those bytes as numbers, with no pointer to follow.
pub(super) const SHORT: usize = 16;

#[derive(Default)]
pub(super) struct Pieces {
    short: AHashMap<[u64; 2], i32>,
    long: AHashMap<Box<[u8]>, i32>,
    longest: usize,
}

impl Pieces {
    pub fn insert(&mut self, piece: &str, id: i32) {
        // Zeros fill a short key. Normalizing deletes them from every text.
        if piece.contains('\0') {
            return;
        }
        self.longest = self.longest.max(piece.len());
        if piece.len() <= SHORT {
            self.short.insert(halves(first_bytes(piece.as_bytes())), id);
        } else {
            self.long.insert(piece.as_bytes().into(), id);
        }
    }

    /// The id of `piece`.
    pub fn get(&self, piece: &str) -> Option<i32> {
        let (id, length) = self.longest_prefix(piece.as_bytes())?;
        (length == piece.len()).then_some(id)
    }

    /// The id and the length of the longest piece that `text` starts with. As pieces are whole
    /// UTF-8, it ends between two characters.
    pub fn longest_prefix(&self, text: &[u8]) -> Option<(i32, usize)> {
        let mut lengths = (SHORT + 1..=text.len().min(self.longest)).rev();
        let long = lengths.find_map(|length| Some((*self.long.get(&text[..length])?, length)));
        long.or_else(|| self.longest_short_prefix(first_bytes(text), text.len().min(SHORT)))
    }

    /// The same for a text that is the lowest `length` bytes of a number.
    #[inline]
    pub fn longest_short_prefix(&self, bytes: u128, length: usize) -> Option<(i32, usize)> {
        (1..=length).rev().find_map(|length| {
            let key = bytes & (u128::MAX >> (8 * (SHORT - length)));
            Some((*self.short.get(&halves(key))?, length))
        })
    }
}

/// The first [`SHORT`] bytes of `text`, the first of them lowest, and zeros if it has fewer.
#[inline]
pub(super) fn first_bytes(text: &[u8]) -> u128 {
    u128::from_le_bytes(text.first_chunk().copied().unwrap_or_else(|| {
        let mut bytes = [0; SHORT];
        bytes[..text.len()].copy_from_slice(text);
        bytes
    }))
}

#[inline]
fn halves(bytes: u128) -> [u64; 2] {
    [bytes as u64, (bytes >> 64) as u64]
}

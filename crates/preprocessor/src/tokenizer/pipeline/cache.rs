//! Keeps the pieces of short words, so that most words cost one look-up.
//!
//! Words are entered until the cache is full, and never replaced, so threads share it with no lock. The words that come
//! first are mostly the frequent ones, and they lie side by side in memory.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::super::pieces::first_bytes;
use super::output::Piece;

/// A word takes 64 bytes, and 8 in the index, so a full cache has 4.5 MiB.
const MAX_WORDS: usize = 1 << 16;
const KEY_BYTES: usize = 24;
const MAX_PIECES: usize = 7;
/// The bits of the index that hold a word's number. The others are from its hash, and are never all 0.
const NUMBER_BITS: u32 = MAX_WORDS as u32 - 1;

pub(super) struct WordCache {
    /// A hash table with linear probing, which is at most half full.
    index: Box<[AtomicU32]>,
    words: Box<[CacheLine]>,
    count: AtomicUsize,
    hasher: ahash::RandomState,
}

#[derive(Default)]
#[repr(align(64))]
struct CacheLine(OnceLock<Entry>);

struct Entry {
    key: Key,
    /// Each has the id above 8 bits for its end.
    pieces: [u32; MAX_PIECES],
    count: u8,
}

/// A word's bytes, then zeros, and in the last byte its length and whether it is marked.
#[derive(Clone, Copy)]
pub(super) struct Key([u64; 3]);

impl Key {
    /// The key of the first `length` bytes of `text`, if they are few enough. The bytes after them let it be read at
    /// once. A word that `is_marked` has Metaspace's marker before those bytes.
    #[inline]
    pub fn new(text: &[u8], length: usize, is_marked: bool) -> Option<Self> {
        let lowest = |bytes: u128, count: usize| {
            bytes & u128::MAX.checked_shr(8 * (16 - count as u32)).unwrap_or(0)
        };
        let rest = match length {
            ..=16 => 0,
            17..KEY_BYTES => lowest(first_bytes(&text[16..]), length - 16) as u64,
            _ => return None,
        };
        let last = (length as u64) << 1 | u64::from(is_marked);
        let first = lowest(first_bytes(text), length.min(16));
        Some(Self([first as u64, (first >> 64) as u64, rest | last << 56]))
    }

    /// Comparing the arrays would send a new key through memory, and stall.
    #[inline]
    fn equals(self, Self([low, high, last]): Self) -> bool {
        (self.0[0] ^ low) | (self.0[1] ^ high) | (self.0[2] ^ last) == 0
    }
}

impl WordCache {
    pub fn new(vocab_size: usize) -> Self {
        let capacity = (2 * vocab_size).next_power_of_two().min(MAX_WORDS);
        Self {
            index: std::iter::repeat_with(AtomicU32::default).take(2 * capacity).collect(),
            words: std::iter::repeat_with(CacheLine::default).take(capacity).collect(),
            count: AtomicUsize::new(0),
            hasher: ahash::RandomState::new(),
        }
    }

    /// Sets `pieces` to those of the word with this `key`. `cut` works them out unless they are kept.
    #[inline]
    pub fn cut(
        &self,
        key: Option<Key>,
        pieces: &mut Vec<Piece>,
        cut: impl FnOnce(&mut Vec<Piece>) -> Option<()>,
    ) -> Option<()> {
        pieces.clear();
        let Some(key @ Key([low, high, last])) = key else { return cut(pieces) };
        let hash = self.hasher.hash_one((u128::from(high) << 64 | u128::from(low), last));
        let (mut at, tag) = (hash as usize, ((hash >> 32) as u32 | 1 << 31) & !NUMBER_BITS);
        let vacant = loop {
            let slot = &self.index[at & (self.index.len() - 1)];
            let held = slot.load(Relaxed);
            if held == 0 {
                break slot;
            }
            if held & !NUMBER_BITS == tag
                && let Some(entry) = self.words[(held & NUMBER_BITS) as usize].0.get()
                && entry.key.equals(key)
            {
                entry.unpack(pieces);
                return Some(());
            }
            at = at.wrapping_add(1);
        };
        cut(pieces)?;
        self.enter(vacant, tag, key, pieces);
        Some(())
    }

    /// If two threads find the same `slot` vacant, one word is not found again, and is entered anew.
    fn enter(&self, slot: &AtomicU32, tag: u32, key: Key, pieces: &[Piece]) -> Option<()> {
        let entry = Entry::pack(key, pieces)?;
        let next = |count| (count < self.words.len()).then_some(count + 1);
        let number = self.count.fetch_update(Relaxed, Relaxed, next).ok()?;
        self.words[number].0.get_or_init(|| entry);
        slot.store(tag | number as u32, Relaxed);
        Some(())
    }
}

impl Entry {
    /// `None` if the pieces are too many, or an id too large.
    fn pack(key: Key, pieces: &[Piece]) -> Option<Self> {
        let mut packed = [0; MAX_PIECES];
        for (packed, piece) in packed.get_mut(..pieces.len())?.iter_mut().zip(pieces) {
            *packed = (piece.id as u32).checked_mul(1 << 8)? | piece.end as u32;
        }
        Some(Self { key, pieces: packed, count: pieces.len() as u8 })
    }

    #[inline]
    fn unpack(&self, pieces: &mut Vec<Piece>) {
        for packed in &self.pieces[..self.count.into()] {
            pieces.push(Piece { id: (packed >> 8) as i32, end: (packed & 0xff) as usize });
        }
    }
}

//! Remembers the tokens that a model leaves whole, so that most words cost one look-up.
//!
//! A word that is in the vocabulary need not be one token: merges may not reach it, or two pieces may score higher.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Piece;

/// For each id, whether its text has been seen to be cut into that token alone.
pub(super) struct WholeWords(Box<[AtomicBool]>);

impl WholeWords {
    pub fn new(vocab_size: usize) -> Self {
        Self(std::iter::repeat_with(AtomicBool::default).take(vocab_size).collect())
    }

    /// Sets `pieces` to those of a word of `length` bytes, which has this `id` if it is in the vocabulary. `cut` works
    /// them out unless they are known.
    #[inline]
    pub fn cut(
        &self,
        id: Option<i32>,
        length: usize,
        pieces: &mut Vec<Piece>,
        cut: impl FnOnce(&mut Vec<Piece>) -> Option<()>,
    ) -> Option<()> {
        pieces.clear();
        if let Some(id) = id.filter(|&id| self.0[id as usize].load(Relaxed)) {
            pieces.push(Piece { id, end: length });
            return Some(());
        }
        cut(pieces)?;
        if let [only] = pieces[..]
            && id == Some(only.id)
        {
            self.0[only.id as usize].store(true, Relaxed);
        }
        Some(())
    }
}

//! Cuts a normalized word into WordPiece's pieces.

use std::ops::Range;

use tokenizers::Model;
use tokenizers::models::wordpiece::WordPiece;

use super::offsets::TokenSink;
use super::pieces::Pieces;

pub(super) struct Speller {
    pub unknown_id: i32,
    pub first_pieces: Pieces,
    /// Keyed without the `##`.
    pub later_pieces: Pieces,
}

impl Speller {
    /// `None` if the vocabulary lacks its unknown token.
    pub fn new(model: &WordPiece) -> Option<Self> {
        let (mut first_pieces, mut later_pieces) = (Pieces::default(), Pieces::default());
        for (piece, id) in model.get_vocab() {
            let id = id.try_into().ok()?;
            if let Some(rest) = piece.strip_prefix(&model.continuing_subword_prefix) {
                later_pieces.insert(rest, id);
            }
            first_pieces.insert(&piece, id);
        }
        Some(Self { unknown_id: first_pieces.get(&model.unk_token)?, first_pieces, later_pieces })
    }

    /// Takes the longest piece from the left, again and again, and hands each to `push`. A word that is too long, or
    /// of which some part has no piece, is one unknown token.
    pub fn spell<'a>(
        &self,
        word: &Word,
        is_too_long: bool,
        sink: &mut TokenSink<'a>,
        push: impl Fn(&mut TokenSink<'a>, i32, Range<usize>, bool),
    ) {
        let (before, mut start) = (sink.len(), 0);
        while !is_too_long && start < word.text.len() {
            let pieces = if start == 0 { &self.first_pieces } else { &self.later_pieces };
            let Some((id, length)) = pieces.longest_prefix(&word.text.as_bytes()[start..]) else {
                break;
            };
            push(sink, id, word.source(start..start + length), start == 0);
            start += length;
        }
        if start < word.text.len() {
            sink.truncate(before);
            push(sink, self.unknown_id, word.source(0..word.text.len()), true);
        }
    }
}

/// A normalized word, and where each of its bytes came from.
#[derive(Default)]
pub(super) struct Word {
    pub text: String,
    pub chars: usize,
    sources: Vec<Range<usize>>,
}

impl Word {
    pub fn push(&mut self, character: char, source: Range<usize>) {
        self.text.push(character);
        self.sources.resize(self.text.len(), source);
        self.chars += 1;
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.sources.clear();
        self.chars = 0;
    }

    pub fn source(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }
}

//! SentencePiece's Unigram model: Viterbi's search for the pieces of a word whose scores have the highest sum.

use tokenizers::Model;
use tokenizers::models::unigram::Unigram as UnigramModel;

use super::output::Piece;
use super::trie::Trie;

/// How far below the lowest piece a character with no piece of its own scores.
const UNKNOWN_PENALTY: f64 = 10.0;
/// No sum of scores within this bound overflows.
const MAX_SCORE: f64 = 1e100;

pub(super) struct Unigram {
    trie: Trie,
    scores: Vec<f64>,
    unknown_id: i32,
    unknown_score: f64,
}

/// The best way that is known to cut a word up to some byte.
#[derive(Clone, Copy)]
pub(super) struct Path {
    score: f64,
    last_id: i32,
    last_length: u32,
}

impl Unigram {
    /// `None` if `model` falls back to bytes, or has no unknown token.
    pub fn new(model: &UnigramModel) -> Option<Self> {
        let scores: Vec<_> = model.iter().map(|&(_, score)| score).collect();
        if model.byte_fallback() || scores.iter().any(|score| score.abs() > MAX_SCORE) {
            return None;
        }
        // The model shows its unknown id only by giving it to a character that has no piece.
        let mut characters = ('\0'..=char::MAX).rev().map(String::from);
        let absent = characters.find(|character| model.token_to_id(character).is_none())?;
        Some(Self {
            unknown_id: model.tokenize(&absent).ok()?.first()?.id.try_into().ok()?,
            unknown_score: model.min_score - UNKNOWN_PENALTY,
            trie: Trie::new(model.iter().map(|(piece, _)| piece.as_bytes()))?,
            scores,
        })
    }

    /// Fills the empty `pieces` with those of `word`. One `lattice` serves many words, to save allocations.
    pub fn cut(&self, word: &str, lattice: &mut Vec<Path>, pieces: &mut Vec<Piece>) {
        self.search(word, lattice);
        self.trace_back(word.as_bytes(), lattice, pieces);
    }

    /// Finds the best path to the end of each character. Of equal paths, that with the longest last piece wins.
    fn search(&self, word: &str, lattice: &mut Vec<Path>) {
        lattice.clear();
        lattice
            .resize(word.len() + 1, Path { score: f64::NEG_INFINITY, last_id: 0, last_length: 0 });
        lattice[0].score = 0.0;
        for (start, character) in word.char_indices() {
            let paths = &mut lattice[start..];
            let so_far = paths[0].score;
            let mut offer = |last_id, length: usize, score: f64| {
                if so_far + score > paths[length].score {
                    paths[length] =
                        Path { score: so_far + score, last_id, last_length: length as u32 };
                }
            };
            let mut has_piece = false;
            self.trie.for_each_prefix(&word.as_bytes()[start..], |id, length| {
                offer(id, length, self.scores[id as usize]);
                has_piece |= length == character.len_utf8();
            });
            if !has_piece {
                offer(self.unknown_id, character.len_utf8(), self.unknown_score);
            }
        }
    }

    /// Lists the pieces of the best path. A run of unknown tokens is one piece, which is looked up again.
    fn trace_back(&self, word: &[u8], lattice: &[Path], pieces: &mut Vec<Piece>) {
        let mut end = word.len();
        while end > 0 {
            let mut id = lattice[end].last_id;
            let mut start = end - lattice[end].last_length as usize;
            if id == self.unknown_id {
                while start > 0 && lattice[start].last_id == id {
                    start -= lattice[start].last_length as usize;
                }
                id = self.trie.get(&word[start..end]).unwrap_or(id);
            }
            pieces.push(Piece { id, end });
            end = start;
        }
        pieces.reverse();
    }
}

//! Byte-pair encoding: starting from a word's bytes, it merges the pair of lowest rank, again and again.

use ahash::AHashMap;
use serde::Deserialize;
use tokenizers::Model;
use tokenizers::models::bpe::BPE;

use super::super::pieces::Pieces;
use super::Piece;
use super::whole_words::WholeWords;

/// The rank of a pair that has no merge.
const NO_MERGE: u32 = u32::MAX;

pub(super) struct Bpe {
    byte_ids: Box<[Option<i32>; 256]>,
    ranks: AHashMap<u64, u32>,
    /// The token that each merge makes, by rank.
    merged_ids: Vec<i32>,
    /// Each token under the bytes that it stands for.
    vocabulary: Pieces,
    whole_words: WholeWords,
}

impl Bpe {
    /// `None` if `model` has an option that byte-level tokenizers do not use, or ids that do not count up from 0.
    /// It does not show its merges, so they are read from its `json`.
    pub fn new(model: &BPE, json: &str) -> Option<Self> {
        let affixes = [&model.continuing_subword_prefix, &model.end_of_word_suffix];
        if affixes.into_iter().flatten().any(|affix| !affix.is_empty())
            || model.dropout.is_some_and(|rate| rate != 0.0)
            || model.ignore_merges
        {
            return None;
        }
        let (mut byte_ids, mut vocabulary) = (Box::new([None; 256]), Pieces::default());
        let mut bytes = Vec::new();
        for id in 0..i32::try_from(model.get_vocab_size()).ok()? {
            let token = model.id_to_token(id as u32)?;
            bytes.clear();
            if token.chars().try_for_each(|c| byte_of(c).map(|byte| bytes.push(byte))).is_some() {
                vocabulary.insert(&bytes, id);
                if let [byte] = bytes[..] {
                    byte_ids[usize::from(byte)] = Some(id);
                }
            }
        }

        let merges = serde_json::from_str::<SavedTokenizer>(json).ok()?.model.merges;
        let mut ranks = AHashMap::with_capacity(merges.len());
        let mut merged_ids = Vec::with_capacity(merges.len());
        for (left, right) in merges.iter().filter_map(SavedMerge::pair) {
            let id = |token: &str| Some(model.token_to_id(token)? as i32);
            ranks.insert(pair(id(left)?, id(right)?), merged_ids.len().try_into().ok()?);
            merged_ids.push(id(&[left, right].concat())?);
        }
        let whole_words = WholeWords::new(model.get_vocab_size());
        Some(Self { byte_ids, ranks, merged_ids, vocabulary, whole_words })
    }

    /// Sets `pieces` to those of the first `length` bytes of `text`. `None` if the vocabulary lacks one of the bytes.
    #[inline]
    pub fn cut(
        &self,
        text: &[u8],
        length: usize,
        symbols: &mut Symbols,
        pieces: &mut Vec<Piece>,
    ) -> Option<()> {
        let id = self.vocabulary.get_prefix(text, length);
        self.whole_words
            .cut(id, length, pieces, |pieces| self.merge(&text[..length], symbols, pieces))
    }

    fn merge(&self, word: &[u8], symbols: &mut Symbols, pieces: &mut Vec<Piece>) -> Option<()> {
        let Symbols { list, queue } = symbols;
        let length = u32::try_from(word.len()).ok()?;
        list.clear();
        for (at, &byte) in (0..length).zip(word) {
            let id = self.byte_ids[usize::from(byte)]?;
            list.push(Symbol { id, previous: at.wrapping_sub(1), next: at + 1 });
        }
        queue.fill(list.windows(2).map(|pair| self.rank(pair[0].id, pair[1].id)));

        while let Some((rank, at)) = queue.lowest() {
            let Symbol { previous, next: taken, .. } = list[at as usize];
            let (id, next) = (self.merged_ids[rank as usize], list[taken as usize].next);
            list[at as usize] = Symbol { id, previous, next };
            if let Some(before) = list.get(previous as usize) {
                queue.set(previous, self.rank(before.id, id));
            }
            if let Some(after) = list.get_mut(next as usize) {
                after.previous = at;
                queue.set(taken, NO_MERGE);
                queue.set(at, self.rank(id, after.id));
            } else {
                queue.set(at, NO_MERGE);
            }
        }

        let mut end = 0;
        while let Some(symbol) = list.get(end) {
            end = symbol.next as usize;
            pieces.push(Piece { id: symbol.id, end });
        }
        Some(())
    }

    #[inline]
    fn rank(&self, left: i32, right: i32) -> u32 {
        self.ranks.get(&pair(left, right)).copied().unwrap_or(NO_MERGE)
    }
}

#[inline]
fn pair(left: i32, right: i32) -> u64 {
    (left as u64) << 32 | right as u64
}

/// The byte that a character of the vocabulary stands for. Visible characters of Latin-1 stand for themselves, and the
/// other bytes have the characters from U+0100, in order.
fn byte_of(character: char) -> Option<u8> {
    match u32::from(character) {
        code @ (0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7f) as u8),
        0x143 => Some(0xad),
        _ => None,
    }
}

/// The state of a word that is being merged. One serves many words, to save allocations.
#[derive(Default)]
pub(super) struct Symbols {
    /// A linked list, in which each symbol stands at its first byte.
    list: Vec<Symbol>,
    queue: MergeQueue,
}

#[derive(Clone, Copy)]
struct Symbol {
    id: i32,
    previous: u32,
    next: u32,
}

/// The rank of the pair at each position. It is a tournament tree, so a word of n bytes takes O(n log n) time.
///
/// The second half of the nodes are the positions, and node i of the first half is the lesser of 2i and 2i + 1. A node
/// holds its rank above its position, so that the leftmost of equal pairs wins.
#[derive(Default)]
struct MergeQueue(Vec<u64>);

impl MergeQueue {
    #[inline]
    fn fill(&mut self, ranks: impl ExactSizeIterator<Item = u32>) {
        let count = ranks.len();
        self.0.clear();
        self.0.resize(count, 0);
        self.0.extend(ranks.zip(0..).map(|(rank, at)| u64::from(rank) << 32 | at));
        for node in (1..count).rev() {
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    #[inline]
    fn set(&mut self, at: u32, rank: u32) {
        let mut node = self.0.len() / 2 + at as usize;
        let mut least = u64::from(rank) << 32 | u64::from(at);
        while node > 1 {
            self.0[node] = least;
            least = least.min(self.0[node ^ 1]);
            node /= 2;
        }
        self.0[1] = least;
    }

    /// The rank and the position of the next merge.
    #[inline]
    fn lowest(&self) -> Option<(u32, u32)> {
        let root = self.0.get(1)?;
        Some(((root >> 32) as u32, *root as u32)).filter(|&(rank, _)| rank != NO_MERGE)
    }
}

#[derive(Deserialize)]
struct SavedTokenizer {
    model: SavedModel,
}

#[derive(Deserialize)]
struct SavedModel {
    merges: Vec<SavedMerge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SavedMerge {
    Pair(String, String),
    /// Older files have the lines of `merges.txt`.
    Line(String),
}

impl SavedMerge {
    fn pair(&self) -> Option<(&str, &str)> {
        match self {
            Self::Pair(left, right) => Some((left, right)),
            Self::Line(line) => line.split_once(' ').filter(|_| !line.starts_with("#version")),
        }
    }
}

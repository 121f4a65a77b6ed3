//! Byte-pair encoding: starting from a word's bytes, it merges the pair of lowest rank, again and again.

use ahash::{AHashMap, AHashSet};
use tokenizers::models::bpe::BPE;

use super::output::Piece;
use super::saved_bpe::SavedBpe;

/// The rank of a pair that has no merge.
const NO_MERGE: u32 = u32::MAX;

pub(super) struct Bpe {
    byte_ids: Box<[Option<i32>; 256]>,
    ranks: AHashMap<u64, u32>,
    /// The rank of each pair of bytes, with which every word starts.
    byte_ranks: Vec<[u32; 256]>,
    /// The token that each merge makes, by rank.
    merged_ids: Vec<i32>,
}

impl Bpe {
    /// `None` if `model`, which was read from `json`, has an option that byte-level tokenizers do not use, or gives two
    /// tokens one id.
    pub fn new(model: &BPE, json: &str) -> Option<Self> {
        let affixes = [&model.continuing_subword_prefix, &model.end_of_word_suffix];
        if affixes.into_iter().flatten().any(|affix| !affix.is_empty())
            || model.dropout.is_some_and(|rate| rate != 0.0)
            || model.ignore_merges
        {
            return None;
        }
        let saved = SavedBpe::read(json)?;
        if AHashSet::from_iter(saved.ids()).len() < saved.ids().len() {
            return None;
        }
        let mut bpe = Self {
            byte_ids: Box::new(std::array::from_fn(|byte| {
                saved.id(&symbol(byte as u8).to_string())
            })),
            ranks: AHashMap::with_capacity(saved.ids().len()),
            byte_ranks: Vec::new(),
            merged_ids: Vec::new(),
        };
        for (rank, [left, right, merged]) in (0..NO_MERGE).zip(saved.merges()?) {
            bpe.ranks.insert(pair(left, right), rank);
            bpe.merged_ids.push(merged);
        }
        let rank = |left: Option<i32>, right: Option<i32>| Some(bpe.rank(left?, right?));
        let row = |left| bpe.byte_ids.map(|right| rank(left, right).unwrap_or(NO_MERGE));
        bpe.byte_ranks = bpe.byte_ids.iter().copied().map(row).collect();
        Some(bpe)
    }

    /// Fills the empty `pieces` with those of `word`. `None` if the vocabulary lacks one of its bytes.
    pub fn cut(&self, word: &[u8], symbols: &mut Symbols, pieces: &mut Vec<Piece>) -> Option<()> {
        let Symbols { list, queue } = symbols;
        let length = u32::try_from(word.len()).ok()?;
        list.clear();
        for (at, &byte) in (0..length).zip(word) {
            let id = self.byte_ids[usize::from(byte)]?;
            list.push(Symbol { id, previous: at.wrapping_sub(1), next: at + 1 });
        }
        queue.fill(
            word.windows(2).map(|pair| self.byte_ranks[usize::from(pair[0])][usize::from(pair[1])]),
        );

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

/// The character that stands for `byte` in the vocabulary. Visible characters of Latin-1 stand for themselves, and the
/// other bytes have the characters from U+0100, in order.
fn symbol(byte: u8) -> char {
    let is_visible = |byte: &u8| matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff);
    let mut others = (0..=u8::MAX).filter(|byte| !is_visible(byte)).zip('\u{100}'..);
    others.find(|&(other, _)| other == byte).map_or(byte.into(), |(_, symbol)| symbol)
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

//! SentencePiece's compiled normalization rules, which a `.model` file or a `tokenizer.json` may hold.
//!
//! A map is the size of a trie in bytes, that trie, and then the replacements, each ended by a zero byte. The trie is a
//! double array of 32-bit units, as in darts-clone. It leads from the bytes of a text to where its replacement starts.

/// The longest replacement. Under NFKC the longest has 33 bytes.
const MAX_REPLACEMENT_BYTES: usize = 1024;

const IS_VALUE: usize = 1 << 31;
const HAS_LEAF: usize = 1 << 8;
const HAS_LONG_OFFSET: usize = 1 << 9;

/// Rules that each replace one string by another.
#[derive(Clone, Debug)]
pub struct CharacterMap {
    units: Vec<u32>,
    replacements: String,
}

/// A place in the trie.
#[derive(Clone, Copy)]
struct Node {
    index: usize,
    /// Whether the bytes that lead here have a replacement.
    ends_rule: bool,
}

impl CharacterMap {
    /// Checks that no text leads outside the `map`, since the libraries that apply one index it unchecked or panic.
    pub fn new(map: &[u8]) -> Result<Self, String> {
        let parts = map.split_first_chunk().and_then(|(size, rest)| {
            rest.split_at_checked(u32::from_le_bytes(*size) as usize)
                .filter(|(trie, _)| trie.len().is_multiple_of(4))
        });
        let (trie, replacements) =
            parts.ok_or("the character map does not have its stated size")?;
        let replacements = str::from_utf8(replacements)
            .map_err(|_| "the character map has a replacement that is not UTF-8")?;
        if replacements.split('\0').any(|text| text.len() > MAX_REPLACEMENT_BYTES) {
            return Err(format!(
                "the character map has a replacement of over {MAX_REPLACEMENT_BYTES} bytes"
            ));
        }
        let units = trie.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let map = Self { units, replacements: replacements.to_owned() };
        map.walk().ok_or("the character map has a rule that points outside it")?;
        Ok(map)
    }

    /// The length of the longest start of `text` that has a rule, and its replacement.
    pub fn longest_match(&self, text: &str) -> Option<(usize, &str)> {
        let (mut node, mut longest) = (self.root()?, None);
        for (length, byte) in (1..).zip(text.bytes()) {
            let Some(child) = self.child(node, byte) else { break };
            node = child;
            if node.ends_rule && text.is_char_boundary(length) {
                longest = Some((length, node));
            }
        }
        longest.and_then(|(length, node)| Some((length, self.replacement(node)?)))
    }

    /// The rules for strings of up to `max_bytes`, or `None` if more than `limit` such strings lead into the trie.
    pub fn short_rules(&self, max_bytes: usize, limit: usize) -> Option<Vec<(String, &str)>> {
        let (mut rules, mut pending) = (Vec::new(), vec![(self.root()?, Vec::new())]);
        for _ in 0..limit {
            let Some((node, key)) = pending.pop() else { return Some(rules) };
            if key.len() < max_bytes {
                let child = |byte| Some((self.child(node, byte)?, [&key[..], &[byte]].concat()));
                pending.extend((1..=u8::MAX).rev().filter_map(child));
            }
            if let (true, Ok(key)) = (node.ends_rule, String::from_utf8(key)) {
                rules.push((key, self.replacement(node)?));
            }
        }
        None
    }

    /// Tries every byte at every node of the trie, and gives `None` at the first lookup that fails.
    fn walk(&self) -> Option<()> {
        let mut is_visited = vec![false; self.units.len()];
        let mut pending = vec![self.root()?];
        while let Some(node) = pending.pop() {
            if node.ends_rule {
                self.replacement(node)?;
            }
            if !std::mem::replace(is_visited.get_mut(node.index)?, true) {
                // A node's children are all in its block of 256 units.
                self.unit(node.index | 0xFF)?;
                pending.extend((1..=u8::MAX).filter_map(|byte| self.child(node, byte)));
            }
        }
        Some(())
    }

    fn unit(&self, index: usize) -> Option<usize> {
        self.units.get(index).map(|&unit| unit as usize)
    }

    fn root(&self) -> Option<Node> {
        Some(Node { index: offset(self.unit(0)?), ends_rule: false })
    }

    fn child(&self, parent: Node, byte: u8) -> Option<Node> {
        let index = parent.index ^ usize::from(byte);
        let unit = self.unit(index).filter(|unit| unit & (IS_VALUE | 0xFF) == usize::from(byte))?;
        (byte != 0).then(|| Node { index: index ^ offset(unit), ends_rule: unit & HAS_LEAF != 0 })
    }

    fn replacement(&self, node: Node) -> Option<&str> {
        self.replacements.get(self.unit(node.index)? & !IS_VALUE..)?.split('\0').next()
    }
}

fn offset(unit: usize) -> usize {
    (unit >> 10) << if unit & HAS_LONG_OFFSET == 0 { 0 } else { 8 }
}

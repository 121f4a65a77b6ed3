use std::ops::Range;

/// Sequences laid end to end, with no padding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenBatch {
    word_ids: Vec<i32>,
    type_ids: Vec<i32>,
    positions: Vec<i32>,
    ends: Vec<usize>,
}

impl TokenBatch {
    /// Appends a sequence of at least one token, each a word id, a type id and a position.
    pub fn push(&mut self, tokens: impl IntoIterator<Item = (i32, i32, i32)>) {
        let start = self.token_count();
        for (word_id, type_id, position) in tokens {
            self.word_ids.push(word_id);
            self.type_ids.push(type_id);
            self.positions.push(position);
        }
        assert!(self.token_count() > start, "a sequence needs at least one token");
        self.ends.push(self.token_count());
    }

    /// One or more batches of whole sequences, each of which ends once it has `tokens` tokens.
    pub fn parts(&self, tokens: usize) -> Vec<Self> {
        let mut parts = vec![Self::default()];
        for sequence in self.sequences() {
            if parts.last().is_some_and(|part| part.token_count() >= tokens) {
                parts.push(Self::default());
            }
            let token = |at: usize| (self.word_ids[at], self.type_ids[at], self.positions[at]);
            parts.last_mut().expect("there is one from the start").push(sequence.map(token));
        }
        parts
    }

    /// The number of tokens in all sequences.
    pub fn token_count(&self) -> usize {
        self.word_ids.len()
    }

    /// The number of sequences.
    pub fn sequence_count(&self) -> usize {
        self.ends.len()
    }

    /// The tokens of sequence `index`.
    pub fn sequence(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[index]
    }

    /// The tokens of each sequence, in order.
    pub fn sequences(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + '_ {
        (0..self.sequence_count()).map(|index| self.sequence(index))
    }

    /// Each token's row in the word table.
    pub fn word_ids(&self) -> &[i32] {
        &self.word_ids
    }

    /// Each token's row in the type table.
    pub fn type_ids(&self) -> &[i32] {
        &self.type_ids
    }

    /// Each token's row in the position table.
    pub fn positions(&self) -> &[i32] {
        &self.positions
    }
}

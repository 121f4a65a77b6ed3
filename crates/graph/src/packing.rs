//! Several sequences to a row, so that a fixed shape wastes little work on padding.
//!
//! R = rows, L = tokens in a row, M = the most sequences in a row.

use std::cmp::Reverse;
use std::ops::Range;

use diptych_ops::TokenBatch;

use crate::{Array, DType, Graph, Tensor, TensorType};

/// Bounds M, which sizes every per-sequence tensor, at one sequence for this many tokens.
const TOKENS_PER_SLOT: usize = 8;

/// The fixed size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedShape {
    /// The number of rows, R.
    pub rows: usize,
    /// The tokens in a row, L.
    pub row_length: usize,
}

impl PackedShape {
    /// The most sequences in a row, M.
    pub fn slots_per_row(self) -> usize {
        slots_per_row(self.row_length)
    }

    /// R × L: the height of a tensor with a row for each token.
    pub fn tokens(self) -> usize {
        self.rows * self.row_length
    }

    /// R × M: the height of a tensor with a row for each sequence.
    pub fn slots(self) -> usize {
        self.rows * self.slots_per_row()
    }
}

fn slots_per_row(row_length: usize) -> usize {
    row_length.div_ceil(TOKENS_PER_SLOT)
}

/// A batch's sequences, packed into rows of one length.
#[derive(Clone, Debug)]
pub struct Rows<'b> {
    batch: &'b TokenBatch,
    row_length: usize,
    sequences: Vec<Vec<usize>>,
}

impl<'b> Rows<'b> {
    /// Packs by first-fit decreasing: the longest sequence first, each into the first row with room.
    /// Every sequence must fit `row_length`.
    pub fn new(batch: &'b TokenBatch, row_length: usize) -> Self {
        Self::in_groups(batch, row_length, 1)
    }

    /// Packs as [`Self::new`] does, but each run of `size` sequences takes neighbouring slots of one row.
    pub fn in_groups(batch: &'b TokenBatch, row_length: usize, size: usize) -> Self {
        let length_from =
            |first| batch.sequence(first + size - 1).end - batch.sequence(first).start;
        let mut order = Vec::from_iter((0..batch.sequence_count()).step_by(size));
        order.sort_by_key(|&first| Reverse(length_from(first)));
        let (mut sequences, mut room) = (Vec::<Vec<usize>>::new(), Vec::new());
        for first in order {
            let length = length_from(first);
            assert!(length <= row_length, "{length} tokens in a row of {row_length}");
            let has_room = |&row: &usize| {
                room[row] >= length && sequences[row].len() + size <= slots_per_row(row_length)
            };
            let row = (0..room.len()).find(has_room).unwrap_or(room.len());
            if row == room.len() {
                sequences.push(Vec::new());
                room.push(row_length);
            }
            sequences[row].extend(first..first + size);
            room[row] -= length;
        }
        Self { batch, row_length, sequences }
    }

    /// The length of a row whose slots divide into groups of `size` sequences, each of up to `tokens`.
    pub fn length_for_groups(tokens: usize, size: usize) -> usize {
        if size == 1 { tokens } else { size * tokens.next_multiple_of(TOKENS_PER_SLOT) }
    }

    /// The number of rows in use.
    pub fn count(&self) -> usize {
        self.sequences.len()
    }

    /// The rows in `range` as one launch. Rows past the last one in use are all padding.
    pub fn launch(&self, range: Range<usize>) -> Packing<'b> {
        let shape = PackedShape { rows: range.len(), row_length: self.row_length };
        let mut places = Vec::new();
        for (row, sequences) in
            self.sequences.iter().skip(range.start).take(range.len()).enumerate()
        {
            let mut start = row * shape.row_length;
            for (slot, &sequence) in (row * shape.slots_per_row()..).zip(sequences) {
                let end = start + self.batch.sequence(sequence).len();
                places.push(Place { sequence, slot, tokens: start..end });
                start = end;
            }
        }
        Packing { batch: self.batch, shape, places }
    }
}

/// Where one sequence lies in a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its index in the batch.
    pub sequence: usize,
    /// Its row in a tensor with a row for each sequence.
    pub slot: usize,
    /// Its rows in a tensor with a row for each token.
    pub tokens: Range<usize>,
}

/// The sequences of one launch.
#[derive(Clone, Debug)]
pub struct Packing<'b> {
    batch: &'b TokenBatch,
    shape: PackedShape,
    places: Vec<Place>,
}

impl Packing<'_> {
    /// The size of the launch.
    pub fn shape(&self) -> PackedShape {
        self.shape
    }

    /// Where each sequence lies.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// The value of the input that [`PackedTokens::input`] declares. One array means one transfer.
    pub fn input(&self) -> Array {
        let tokens = self.shape.tokens();
        let mut values = vec![0; 4 * tokens + self.shape.slots()];
        let (ids, rest) = values.split_at_mut(3 * tokens);
        let (owners, first_tokens) = rest.split_at_mut(tokens);
        owners.fill(-1);
        for place in &self.places {
            let columns = [self.batch.word_ids(), self.batch.type_ids(), self.batch.positions()];
            for (packed, flat) in ids.chunks_exact_mut(tokens).zip(columns) {
                packed[place.tokens.clone()]
                    .copy_from_slice(&flat[self.batch.sequence(place.sequence)]);
            }
            owners[place.tokens.clone()].fill((place.slot % self.shape.slots_per_row()) as i32);
            first_tokens[place.slot] = place.tokens.start as i32;
        }
        Array::i32([values.len()], values)
    }
}

/// A launch's tokens inside a graph.
#[derive(Clone, Copy, Debug)]
pub struct PackedTokens<'g> {
    pub(crate) shape: PackedShape,
    pub(crate) word_ids: Tensor<'g>,
    pub(crate) type_ids: Tensor<'g>,
    pub(crate) positions: Tensor<'g>,
    /// `[R, L]`: which of its row's sequences each token is in; −1 for padding.
    pub(crate) owners: Tensor<'g>,
    /// `[R × M]`: each sequence's first token.
    pub(crate) first_tokens: Tensor<'g>,
}

impl<'g> PackedTokens<'g> {
    /// Declares the tokens as the graph's next input.
    pub fn input(graph: &'g Graph, shape: PackedShape) -> Self {
        let (tokens, length) = (shape.tokens(), 4 * shape.tokens() + shape.slots());
        let input = graph.input(TensorType::new(DType::I32, [length]));
        let [word_ids, type_ids, positions, owners] =
            [0, 1, 2, 3].map(|part| input.slice(0, part * tokens..(part + 1) * tokens));
        let owners = owners.reshape(&[shape.rows, shape.row_length]);
        Self {
            shape,
            word_ids,
            type_ids,
            positions,
            owners,
            first_tokens: input.slice(0, 4 * tokens..length),
        }
    }

    /// The size of the launch.
    pub fn shape(&self) -> PackedShape {
        self.shape
    }

    /// `[R, M, L]`: whether each token of a row is in each of the row's sequences.
    pub fn membership(&self) -> Tensor<'g> {
        let slots = self.owners.graph().iota(DType::I32, self.shape.slots_per_row());
        self.owners.insert_axis(1).equal(slots.insert_axis(1))
    }

    /// `[R, M, L]`: each token's index from the start of each of its row's sequences.
    pub fn indices_in_sequences(&self) -> Tensor<'g> {
        let PackedShape { rows, row_length } = self.shape;
        let tokens = self
            .owners
            .graph()
            .iota(DType::I32, self.shape.tokens())
            .reshape(&[rows, 1, row_length]);
        tokens - self.first_tokens.reshape(&[rows, self.shape.slots_per_row(), 1])
    }

    /// `[R × L]`: whether each token is in a sequence, rather than padding.
    pub fn presence(&self) -> Tensor<'g> {
        self.owners.constant(-1.0).less(self.owners).reshape(&[self.shape.tokens()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch_of(lengths: &[i32]) -> TokenBatch {
        let mut batch = TokenBatch::default();
        lengths
            .iter()
            .for_each(|&length| batch.push((0..length).map(|position| (length, 1, position))));
        batch
    }

    #[test]
    fn short_sequences_fill_the_gaps_beside_long_ones() {
        let batch = batch_of(&[4, 12, 9, 7]);
        let rows = Rows::new(&batch, 16);
        let place = |sequence, slot, tokens| Place { sequence, slot, tokens };
        assert_eq!(
            rows.launch(0..3).places(),
            [place(1, 0, 0..12), place(0, 1, 12..16), place(2, 2, 16..25), place(3, 3, 25..32)]
        );
        assert_eq!(rows.launch(1..2).places(), [place(2, 0, 0..9), place(3, 1, 9..16)]);
    }

    #[test]
    fn a_row_takes_no_more_sequences_than_it_has_slots() {
        assert_eq!(Rows::new(&batch_of(&[1; 5]), 16).count(), 3);
    }
}

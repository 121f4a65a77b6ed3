//! The layout of a launch's sequences.
//!
//! A compiled engine has several sequences to a row, so that a fixed shape wastes little work on
//! padding. An engine that takes any shape has them all in one row, with no padding.
//!
//! R = rows, L = tokens in a row, M = the most sequences in a row.

use std::cmp::Reverse;
use std::ops::Range;

use diptych_ops::TokenBatch;

use crate::{Array, DType, Graph, Tensor, TensorType};

/// Bounds M, which sizes every per-sequence tensor, at one sequence for this many tokens.
const TOKENS_PER_SLOT: usize = 8;

/// The longest of the short rows. What grows with the square of a row's length is cheap up to here,
/// and is avoided beyond it.
pub(crate) const LONGEST_SHORT_ROW: usize = 1024;

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedShape {
    /// The number of rows, R.
    pub rows: usize,
    /// The tokens in a row, L.
    pub row_length: usize,
    /// The most sequences in a row, M.
    pub slots_per_row: usize,
    /// The most tokens in a sequence.
    pub longest: usize,
    /// Whether every token and every slot is in use.
    pub is_exact: bool,
}

impl PackedShape {
    /// Rows that may hold padding and empty slots.
    pub fn padded(rows: usize, row_length: usize) -> Self {
        let slots_per_row = slots_per_row(row_length);
        Self { rows, row_length, slots_per_row, longest: row_length, is_exact: false }
    }

    /// One row of exactly so many `tokens` and `sequences`, of which the longest has `longest` tokens.
    pub fn exact(tokens: usize, sequences: usize, longest: usize) -> Self {
        Self { rows: 1, row_length: tokens, slots_per_row: sequences, longest, is_exact: true }
    }

    /// R × L: the height of a tensor with a row for each token.
    pub fn tokens(self) -> usize {
        self.rows * self.row_length
    }

    /// R × M: the height of a tensor with a row for each sequence.
    pub fn slots(self) -> usize {
        self.rows * self.slots_per_row
    }
}

fn slots_per_row(row_length: usize) -> usize {
    row_length.min(LONGEST_SHORT_ROW).div_ceil(TOKENS_PER_SLOT)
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
        Self::of(batch, (0..batch.sequence_count()).step_by(size).collect(), row_length, size)
    }

    /// Packs groups of `size` sequences and at most `longest` tokens into long rows, for an engine on which those
    /// cost no more than short ones. Gives the rows, and how many each of `devices` takes.
    ///
    /// The shape depends on the batch alone. A job's batches differ in their tokens by about the square root of
    /// their tokens times `longest`, so rounding up to a part of that leaves it about ten shapes.
    pub fn dense(
        batch: &'b TokenBatch,
        longest: usize,
        size: usize,
        devices: usize,
    ) -> (Self, usize) {
        let groups = (0..batch.sequence_count()).step_by(size);
        let lengths =
            groups.map(|first| batch.sequence(first + size - 1).end - batch.sequence(first).start);
        let least = batch.token_count().div_ceil(devices).max(lengths.max().unwrap_or(1));
        let step =
            ((least * longest).isqrt() / 6).next_power_of_two().max(size * TOKENS_PER_SLOT).max(64);
        // What a head computes for each sequence grows with the row, so rows are only long enough to pack well.
        let longest_row = (4 * longest).max(2 * LONGEST_SHORT_ROW);
        let candidates = (least.next_multiple_of(step)..).step_by(step).map(|tokens| {
            let count = tokens.div_ceil(longest_row).next_power_of_two();
            (Self::in_groups(batch, tokens.div_ceil(count), size), count)
        });
        let mut fitting = candidates.filter(|(rows, count)| rows.count() <= count * devices);
        fitting.next().expect("enough rows hold any batch")
    }

    /// Packs the groups of `size` sequences that begin at those in `order`.
    pub(crate) fn of(
        batch: &'b TokenBatch,
        mut order: Vec<usize>,
        row_length: usize,
        size: usize,
    ) -> Self {
        let length_from =
            |first| batch.sequence(first + size - 1).end - batch.sequence(first).start;
        order.sort_by_key(|&first| Reverse(length_from(first)));
        let (mut sequences, mut room) = (Vec::<Vec<usize>>::new(), Vec::new());
        let (mut last_length, mut last_row) = (0, 0);
        for first in order {
            let length = length_from(first);
            assert!(length <= row_length, "{length} tokens in a row of {row_length}");
            let has_room = |&row: &usize| {
                room[row] >= length && sequences[row].len() + size <= slots_per_row(row_length)
            };
            // Rows that had no room for the last group have none for another of its length.
            let start = if length == last_length { last_row } else { 0 };
            let row = (start..room.len()).find(has_room).unwrap_or(room.len());
            (last_length, last_row) = (length, row);
            if row == room.len() {
                sequences.push(Vec::new());
                room.push(row_length);
            }
            sequences[row].extend(first..first + size);
            room[row] -= length;
        }
        Self { batch, row_length, sequences }
    }

    /// The length of a row that holds a group of `size` sequences, each of up to `tokens`.
    pub fn length_for_groups(tokens: usize, size: usize) -> usize {
        assert!(size <= slots_per_row(LONGEST_SHORT_ROW), "groups of {size}");
        if size == 1 { tokens } else { size * tokens.next_multiple_of(TOKENS_PER_SLOT) }
    }

    /// The tokens to allow for a sequence of this length, where sequences may be long: 1,024, 1,536,
    /// 2,048, 3,072 and so on. A program for each length would take longer to compile than to run.
    pub fn room_for(tokens: usize) -> usize {
        let tokens = tokens.max(LONGEST_SHORT_ROW);
        tokens.next_multiple_of(1 << (tokens.ilog2() - 1))
    }

    /// The number of rows in use.
    pub fn count(&self) -> usize {
        self.sequences.len()
    }

    /// The number of rows that hold a sequence of more than `tokens`. They come before the others.
    pub(crate) fn count_with_longer_than(&self, tokens: usize) -> usize {
        self.sequences.partition_point(|row| self.batch.sequence(row[0]).len() > tokens)
    }

    /// The sequences in the rows from `first` on.
    pub(crate) fn sequences_from(&self, first: usize) -> Vec<usize> {
        self.sequences.iter().skip(first).flatten().copied().collect()
    }

    /// The rows in `range` as one launch. Rows past the last one in use are all padding.
    pub fn launch(&self, range: Range<usize>) -> Packing<'b> {
        let shape = PackedShape::padded(range.len(), self.row_length);
        let mut places = Vec::new();
        for (row, sequences) in
            self.sequences.iter().skip(range.start).take(range.len()).enumerate()
        {
            let mut start = row * shape.row_length;
            for (slot, &sequence) in (row * shape.slots_per_row..).zip(sequences) {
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

impl<'b> Packing<'b> {
    /// One or more of a batch's `sequences`, end to end in one row with no padding and no empty slot.
    pub fn exact(batch: &'b TokenBatch, sequences: impl IntoIterator<Item = usize>) -> Self {
        let (mut end, mut longest) = (0, 0);
        let places = Vec::from_iter(sequences.into_iter().enumerate().map(|(slot, sequence)| {
            let (start, length) = (end, batch.sequence(sequence).len());
            (end, longest) = (start + length, longest.max(length));
            Place { sequence, slot, tokens: start..end }
        }));
        assert!(!places.is_empty(), "an exact launch needs a sequence");
        Self { batch, shape: PackedShape::exact(end, places.len(), longest), places }
    }

    /// Cuts a batch, in order, into [exact](Self::exact) launches with nearly equal numbers of tokens.
    ///
    /// Each run of `group` sequences stays together. The launches are as few as can have a mean of at
    /// most `tokens`, so one may exceed that by less than a group.
    pub fn exact_parts(batch: &'b TokenBatch, group: usize, tokens: usize) -> Vec<Self> {
        let (total, parts) = (batch.token_count(), batch.token_count().div_ceil(tokens));
        // A group goes to the part in which its middle lies.
        let part_of = |sequence: usize| {
            let first = sequence - sequence % group;
            let middle = (batch.sequence(first).start + batch.sequence(first + group - 1).end) / 2;
            middle * parts / total
        };
        let sequences = Vec::from_iter(0..batch.sequence_count());
        let runs = sequences.chunk_by(|&a, &b| part_of(a) == part_of(b));
        runs.map(|run| Self::exact(batch, run.iter().copied())).collect()
    }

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
        // Each token of padding is a sequence of its own, so that fused attention has next to nothing to do there.
        owners.iter_mut().zip(1..).for_each(|(owner, number)| *owner = -number);
        for place in &self.places {
            let columns = [self.batch.word_ids(), self.batch.type_ids(), self.batch.positions()];
            for (packed, flat) in ids.chunks_exact_mut(tokens).zip(columns) {
                packed[place.tokens.clone()]
                    .copy_from_slice(&flat[self.batch.sequence(place.sequence)]);
            }
            owners[place.tokens.clone()].fill((place.slot % self.shape.slots_per_row) as i32);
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
    /// `[R, L]`: which of its row's sequences each token is in; negative for padding.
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

    /// `[R, M, L]` for the rows in which sequences are pooled and scored.
    ///
    /// They are the launch's own, unless it is exact. There each sequence gets a row as long as the
    /// longest, since a matrix of all sequences by all tokens would grow with the launch's square.
    pub fn grid(&self) -> [usize; 3] {
        let PackedShape { rows, row_length, slots_per_row, longest, is_exact } = self.shape;
        if is_exact { [slots_per_row, 1, longest] } else { [rows, slots_per_row, row_length] }
    }

    /// A matrix with a row for each token, as `[R, L, W]` in the [grid](Self::grid).
    pub fn in_grid(&self, per_token: Tensor<'g>) -> Tensor<'g> {
        let ([rows, _, length], width) = (self.grid(), per_token.shape()[1]);
        if !self.shape.is_exact {
            return per_token.reshape(&[rows, length, width]);
        }
        // Past a sequence's end, its first token stands in.
        let tokens = self.membership().select(self.grid_tokens(), self.starts());
        per_token.gather(tokens.reshape(&[rows * length])).reshape(&[rows, length, width])
    }

    /// `[R, M, L]`: whether each token of a row of the [grid](Self::grid) is in each of the row's sequences.
    pub fn membership(&self) -> Tensor<'g> {
        let (graph, slots) = (self.owners.graph(), self.shape.slots_per_row);
        if !self.shape.is_exact {
            return self.owners.insert_axis(1).equal(graph.iota(DType::I32, slots).insert_axis(1));
        }
        let end = graph.vector(DType::I32, [self.shape.tokens() as f64]);
        let ends = Tensor::concat(&[self.first_tokens, end], 0).slice(0, 1..slots + 1);
        self.grid_tokens().less(ends.reshape(&[slots, 1, 1]))
    }

    /// `[R, M, L]`: each token's index from the start of each of the sequences in its row of the [grid](Self::grid).
    pub fn indices_in_sequences(&self) -> Tensor<'g> {
        self.grid_tokens() - self.starts()
    }

    /// `[R, M, 1]`: the index in the launch of each sequence's first token.
    fn starts(&self) -> Tensor<'g> {
        let [rows, slots, _] = self.grid();
        self.first_tokens.reshape(&[rows, slots, 1])
    }

    /// `[R, 1, L]`: the index in the launch of each token of the grid.
    fn grid_tokens(&self) -> Tensor<'g> {
        let ([rows, _, length], graph) = (self.grid(), self.owners.graph());
        match self.shape.is_exact {
            true => self.starts() + graph.iota(DType::I32, length),
            false => graph.iota(DType::I32, rows * length).reshape(&[rows, 1, length]),
        }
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
    fn exact_launches_are_nearly_equal_and_keep_groups_together() {
        let batch = batch_of(&[4, 12, 9, 7, 3, 5]);
        let shapes = |group, tokens| {
            Vec::from_iter(Packing::exact_parts(&batch, group, tokens).iter().map(Packing::shape))
        };
        let exact = PackedShape::exact;
        assert_eq!(shapes(1, 40), [exact(40, 6, 12)]);
        assert_eq!(shapes(1, 39), [exact(16, 2, 12), exact(24, 4, 9)]);
        assert_eq!(shapes(3, 8), [exact(25, 3, 12), exact(15, 3, 7)]);
        assert!(Packing::exact_parts(&TokenBatch::default(), 1, 8).is_empty());
    }

    #[test]
    fn long_rows_have_few_lengths_and_no_more_slots_than_short_ones() {
        let mut lengths = Vec::from_iter((1..=8192).map(Rows::room_for));
        assert!(lengths.iter().zip(1..).all(|(&room, tokens)| room >= tokens));
        lengths.dedup();
        assert_eq!(lengths, [1024, 1536, 2048, 3072, 4096, 6144, 8192]);
        assert!(lengths.iter().all(|&length| PackedShape::padded(1, length).slots() == 128));
    }

    #[test]
    fn dense_rows_are_nearly_full_and_have_few_shapes() {
        for (examples, shortest, longest, size, devices) in
            [(32, 40, 300, 1, 1), (128, 40, 300, 1, 4), (64, 8, 128, 2, 1), (8, 500, 8192, 1, 1)]
        {
            let (mut shapes, mut real, mut padded) = (std::collections::HashSet::new(), 0, 0);
            for seed in 0..200 {
                let draws = (0..examples).map(|at| crate::split_mix(seed << 32 | at));
                let lengths = draws.map(|bits| (shortest + bits % (longest - shortest)) as i32);
                let batch = batch_of(&Vec::from_iter(lengths));
                let (rows, count) = Rows::dense(&batch, size * longest as usize, size, devices);
                let launch = rows.launch(0..count * devices);
                assert_eq!(launch.places().len(), examples as usize);
                shapes.insert(launch.shape());
                (real, padded) = (real + batch.token_count(), padded + launch.shape().tokens());
            }
            let most = if examples == 8 { 1.1 } else { 1.07 };
            assert!(padded as f64 <= most * real as f64, "{padded} tokens for {real}");
            assert!(shapes.len() <= 14, "{shapes:?}");
        }
    }

    #[test]
    fn dense_rows_have_a_slot_for_each_of_many_tiny_sequences() {
        let batch = batch_of(&[2; 1000]);
        let (rows, count) = Rows::dense(&batch, 16, 1, 1);
        assert_eq!(rows.launch(0..count).places().len(), 1000);
    }

    #[test]
    fn a_row_takes_no_more_sequences_than_it_has_slots() {
        assert_eq!(Rows::new(&batch_of(&[1; 5]), 16).count(), 3);
    }
}

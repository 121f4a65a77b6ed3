//! A few shapes that hold any batch, so that a server can compile them all before it takes a request.

use std::iter::{repeat_n, successors};

use diptych_ops::TokenBatch;

use crate::packing::LONGEST_SHORT_ROW;
use crate::{PackedShape, Packing, Rows};

/// The length of a CPU's smallest launch, which holds one short sentence.
const TINY_ROW: usize = 32;
/// The length of the rows into which sentences are packed.
const SENTENCE_ROW: usize = 128;
/// The length of the rows into which passages are packed. Each longer row has twice the tokens of the one before.
const PASSAGE_ROW: usize = 512;
/// The tokens in a CPU's launch of many sentences. Its products are efficient, and a server's pass can fill it.
const CPU_WIDE_TOKENS: usize = 1024;

/// The launches whose rows have one length.
#[derive(Clone, Copy, Debug)]
struct Tier {
    row_length: usize,
    /// The rows in a launch for a few texts.
    narrow: usize,
    wide: Option<Wide>,
}

/// A launch for many texts.
#[derive(Clone, Copy, Debug)]
struct Wide {
    rows: usize,
    /// Up to this many rows are done sooner in narrow launches.
    most_narrow_rows: usize,
}

impl Tier {
    /// The rows of each launch, for at least `rows` in all.
    fn heights(self, mut rows: usize) -> Vec<usize> {
        let mut heights = Vec::new();
        while let Some(wide) = self.wide.filter(|wide| rows > wide.most_narrow_rows) {
            heights.push(wide.rows);
            rows = rows.saturating_sub(wide.rows);
        }
        heights.extend(repeat_n(self.narrow, rows.div_ceil(self.narrow)));
        heights
    }
}

/// The sizes of an accelerator's launches.
pub(crate) struct AcceleratorSizes {
    /// The tokens in a launch for a few texts.
    pub narrow_tokens: usize,
    /// The tokens in a launch for many.
    pub wide_tokens: usize,
    /// The most narrow launches that are done sooner than a wide one.
    pub most_narrow_launches: usize,
    /// The one length of short rows, if attention is fused.
    pub fused_row: Option<usize>,
}

/// Shapes for sequences of up to some length. A batch's launches depend on that batch alone.
#[derive(Clone, Debug)]
pub(crate) struct FixedShapes {
    max_length: usize,
    /// Whether there is a launch of one [`TINY_ROW`].
    has_tiny: bool,
    /// From the shortest rows to the longest.
    tiers: Vec<Tier>,
}

impl FixedShapes {
    /// A CPU pays in full for padding, so a launch is one row, or else a few rows of sentences.
    pub fn for_cpu(pass_tokens: usize, max_length: usize) -> Self {
        let rows = pass_tokens.min(CPU_WIDE_TOKENS) / SENTENCE_ROW;
        let wide = (rows > 1).then_some(Wide { rows, most_narrow_rows: rows * 2 / 3 });
        let tier = |row_length| Tier {
            row_length,
            narrow: 1,
            wide: wide.filter(|_| row_length == SENTENCE_ROW),
        };
        let tiers = row_lengths(None, max_length).map(tier).collect();
        Self { max_length, has_tiny: max_length > TINY_ROW, tiers }
    }

    /// An accelerator has a narrow and a wide launch for each length of short rows. A long row is a launch by itself.
    pub fn for_accelerator(pass_tokens: usize, max_length: usize, sizes: AcceleratorSizes) -> Self {
        let tier = |row_length: usize| {
            let narrow = (sizes.narrow_tokens / row_length).max(1);
            let rows = pass_tokens.min(sizes.wide_tokens) / row_length;
            let most_narrow_rows = sizes.most_narrow_launches * narrow;
            let is_short = row_length <= sizes.fused_row.unwrap_or(PASSAGE_ROW);
            let wide =
                (is_short && rows > most_narrow_rows).then_some(Wide { rows, most_narrow_rows });
            Tier { row_length, narrow, wide }
        };
        let tiers = row_lengths(sizes.fused_row, max_length).map(tier).collect();
        Self { max_length, has_tiny: false, tiers }
    }

    /// Every shape that [`Self::launches`] gives.
    pub fn shapes(&self) -> impl Iterator<Item = PackedShape> + '_ {
        let of_tier = |&Tier { row_length, narrow, wide }: &Tier| {
            let heights = [narrow].into_iter().chain(wide.map(|wide| wide.rows));
            heights.map(move |rows| PackedShape::padded(rows, row_length))
        };
        let tiny = self.has_tiny.then(|| PackedShape::padded(1, TINY_ROW));
        tiny.into_iter().chain(self.tiers.iter().flat_map(of_tier))
    }

    /// For each shape, the lengths of the sequences in a batch that is launched in it.
    pub fn example_batches(&self) -> Vec<Vec<usize>> {
        let mut batches = Vec::from_iter(self.has_tiny.then(|| vec![TINY_ROW]));
        for &Tier { row_length, wide, .. } in &self.tiers {
            let length = row_length.min(self.max_length);
            let per_row = (row_length / length).min(PackedShape::padded(1, row_length).slots());
            batches.push(vec![length]);
            batches.extend(wide.map(|wide| vec![length; wide.rows * per_row]));
        }
        batches
    }

    /// The launches that together hold each sequence of `batch` once, unless one is too long for every shape.
    pub fn launches<'b>(&self, batch: &'b TokenBatch) -> Option<Vec<Packing<'b>>> {
        let length_of = |&sequence: &usize| batch.sequence(sequence).len();
        let mut waiting = Vec::from_iter(0..batch.sequence_count());
        if waiting.iter().map(length_of).max() > self.tiers.last().map(|tier| tier.row_length) {
            return None;
        }
        let mut launches = Vec::new();
        // Attention's cost grows with the row, so longer rows are launched only for the sequences that need them.
        // Shorter sequences fill what would be their padding.
        for (index, tier) in self.tiers.iter().enumerate().rev() {
            let shorter_row = index.checked_sub(1).map_or(0, |index| self.tiers[index].row_length);
            if waiting.iter().all(|sequence| length_of(sequence) <= shorter_row) {
                continue;
            }
            let fits_tiny = self.has_tiny
                && waiting.len() <= PackedShape::padded(1, TINY_ROW).slots()
                && waiting.iter().map(length_of).sum::<usize>() <= TINY_ROW;
            let row_length = if fits_tiny { TINY_ROW } else { tier.row_length };
            let (rows, mut first) = (Rows::of(batch, waiting, row_length, 1), 0);
            for height in tier.heights(rows.count_with_longer_than(shorter_row)) {
                launches.push(rows.launch(first..first + height));
                first += height;
            }
            waiting = rows.sequences_from(first);
        }
        Some(launches)
    }
}

/// The lengths of rows, in rising order. The last is the first that holds `max_length` tokens.
fn row_lengths(fused_row: Option<usize>, max_length: usize) -> impl Iterator<Item = usize> {
    let shortest = fused_row.unwrap_or(SENTENCE_ROW);
    let longest = match max_length {
        _ if max_length <= shortest => shortest,
        ..=LONGEST_SHORT_ROW => max_length.next_multiple_of(SENTENCE_ROW),
        _ => Rows::room_for(max_length),
    };
    let doubling = successors(Some(PASSAGE_ROW), |length| length.checked_mul(2));
    let all = [shortest].into_iter().chain(doubling.filter(move |&length| length > shortest));
    all.take_while(move |&length| length < max_length).chain([longest])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::split_mix;

    fn batch_of(lengths: &[usize]) -> TokenBatch {
        let mut batch = TokenBatch::default();
        lengths.iter().for_each(|&length| batch.push(repeat_n((1, 0, 0), length)));
        batch
    }

    /// The shapes of a CPU, of an accelerator, and of one whose attention is fused.
    fn every_style(pass_tokens: usize, max_length: usize) -> [FixedShapes; 3] {
        let on_accelerator = |fused_row| {
            let (narrow_tokens, wide_tokens, most_narrow_launches) = (1024, 8448, 3);
            let sizes =
                AcceleratorSizes { narrow_tokens, wide_tokens, most_narrow_launches, fused_row };
            FixedShapes::for_accelerator(pass_tokens, max_length, sizes)
        };
        let on_cpu = FixedShapes::for_cpu(pass_tokens, max_length);
        [on_cpu, on_accelerator(None), on_accelerator(Some(1056))]
    }

    /// The shapes of a batch's launches, which must hold each of its sequences once.
    fn launched(fixed: &FixedShapes, lengths: &[usize]) -> Vec<PackedShape> {
        let batch = batch_of(lengths);
        let launches = fixed.launches(&batch).unwrap();
        let places = launches.iter().flat_map(Packing::places);
        let mut placed = Vec::from_iter(places.map(|place| (place.sequence, place.tokens.len())));
        placed.sort_unstable();
        assert!(placed.into_iter().eq(lengths.iter().copied().enumerate()), "{lengths:?}");
        assert!(launches.iter().all(|launch| !launch.places().is_empty()), "{lengths:?}");
        launches.iter().map(Packing::shape).collect()
    }

    #[test]
    fn the_examples_use_every_shape_and_no_batch_needs_another() {
        let mut seed = 0;
        let mut up_to = |most: usize| {
            seed += 1;
            1 + split_mix(seed) as usize % most
        };
        for max_length in [1, 7, 32, 33, 128, 129, 384, 512, 513, 1024, 1056, 1057, 2049, 8192] {
            for pass_tokens in [1, 100, 256, 2048, 5000, 16_384] {
                for fixed in every_style(pass_tokens, max_length) {
                    let mut compiled = HashSet::new();
                    for lengths in fixed.example_batches() {
                        let tokens = lengths.iter().sum::<usize>();
                        assert!(lengths.len() == 1 || tokens <= pass_tokens, "{fixed:?}");
                        assert!(lengths.iter().all(|&length| length <= max_length), "{fixed:?}");
                        compiled.extend(launched(&fixed, &lengths));
                    }
                    assert_eq!(compiled, fixed.shapes().collect(), "{fixed:?}");
                    assert!(compiled.len() <= if max_length <= 512 { 4 } else { 8 }, "{fixed:?}");

                    for longest in [1, 2, 40, 200, max_length, max_length] {
                        let longest = longest.min(max_length);
                        let (mut lengths, mut room) = (vec![up_to(longest)], up_to(pass_tokens));
                        while room > lengths[lengths.len() - 1] {
                            room -= lengths[lengths.len() - 1];
                            let scale = up_to(longest.min(room));
                            lengths.push(up_to(scale));
                        }
                        let shapes = launched(&fixed, &lengths);
                        assert!(shapes.iter().all(|shape| compiled.contains(shape)), "{fixed:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_cpu_computes_little_padding() {
        let fixed = FixedShapes::for_cpu(2048, 512);
        let sizes = |lengths: &[usize]| {
            Vec::from_iter(launched(&fixed, lengths).iter().map(|it| (it.rows, it.row_length)))
        };
        assert_eq!(sizes(&[12]), [(1, 32)]);
        assert_eq!(sizes(&[2; 5]), [(1, 128)]);
        assert_eq!(sizes(&[16; 72]), [(8, 128), (1, 128)]);
        assert_eq!(sizes(&[100, 300, 100]), [(1, 512)]);
        assert_eq!(sizes(&[20, 500]), [(1, 512), (1, 32)]);
        assert_eq!(sizes(&[]), []);
        assert!(fixed.launches(&batch_of(&[513])).is_none());
    }
}

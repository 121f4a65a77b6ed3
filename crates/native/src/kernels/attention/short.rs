//! Attention in f32 for a sequence that is a single block, such as a sentence.
//!
//! Keys and values are multiplied where they lie, since packing so few would take longer than their products.

use pulp::{Simd, WithSimd};

use super::operands::{Attention, Part, Sequence};
use super::product::{Product, REPLACE};
use super::scores::Scores;
use super::softmax::{OnlineSoftmax, Weights};

pub(super) fn attend(attention: &Attention, sequence: &Sequence) {
    attention.set.run(Attend { attention, sequence });
}

/// All the heads of one sequence. Only [`attend`] makes these.
struct Attend<'a> {
    attention: &'a Attention<'a>,
    sequence: &'a Sequence<'a>,
}

impl WithSimd for Attend<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { attention, sequence } = self;
        let (set, length, depth) = (attention.set, sequence.len(), attention.head_width);
        let [width, columns] = [length, depth].map(|count| count.next_multiple_of(S::F32_LANES));
        let mut scratch = attention.scratch.local().take((3 * columns + length) * width);
        let (queries, rest) = scratch.split_at_mut(columns * width);
        let (gathered, rest) = rest.split_at_mut(columns * width);
        let (context, scores) = rest.split_at_mut(columns * width);
        let (biases, scales) = (attention.biases(length), attention.scales(false));

        for head in 0..attention.heads() {
            sequence.transpose_queries(simd, head, 0..length, scales.queries, gathered, queries);
            let (keys, stride) = sequence.turned(simd, (Part::Key, head), 0..length, gathered);
            Product {
                rows: length,
                depth,
                columns: width,
                left: keys,
                left_strides: (stride, 1),
                right: queries,
                right_stride: width,
                output: scores,
            }
            .multiply(set, REPLACE);
            let mut all = Scores { values: scores, queries: 0..length, keys: 0..length, width };
            all.add_biases(
                simd,
                biases.as_ref().map(|all| &all[attention.first_head + head]),
                scales.softmax,
            );
            all.mask(simd, sequence.radius);
            let mut softmax = OnlineSoftmax::new(scales.softmax);
            softmax.update(set, scores, width, Weights::F32);

            // The last vector of a row of values may reach into the next row, but not beyond them all.
            let (values, stride) = if columns == depth {
                (sequence.rows(Part::Value, head), 3 * attention.width)
            } else {
                sequence.gather(simd, (Part::Value, head), 0..length, gathered);
                (&*gathered, depth)
            };
            Product {
                rows: length,
                depth: length,
                columns,
                left: scores,
                left_strides: (1, width),
                right: values,
                right_stride: stride,
                output: context,
            }
            .multiply(set, REPLACE);
            // SAFETY: no other task has this sequence's rows.
            unsafe { sequence.store(simd, head, 0..length, (context, columns), &softmax.totals) };
        }
    }
}

//! Tiles and quantized rows against their definitions. `crate::tests::int8` checks whole layers.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::prefetch::Upcoming;

fn each_set() -> impl Iterator<Item = (InstructionSet, ByteSet)> {
    InstructionSet::available().flat_map(|set| ByteSet::available(set).map(move |it| (set, it)))
}

/// The integer that a byte of a row is to these instructions.
fn integer(bytes: ByteSet, byte: u8) -> i32 {
    if bytes.least_byte() < 0.0 { byte.cast_signed().into() } else { byte.into() }
}

#[test]
fn integer_sums_are_exact_even_for_the_largest_operands() {
    const DEPTH: usize = 200;
    const STRIDE: usize = DEPTH / QUAD + 2;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let extremes = [(1.0..=1.0, 255..=255), (-1.0..=-0.99, 255..=255), (1.0..=1.0, 128..=128)];
    let operands = Vec::from_iter(extremes.into_iter().chain([(-1.0..=1.0, 0..=255)]));
    for ((set, bytes), (weights, inputs)) in
        each_set().flat_map(|sets| operands.iter().map(move |ranges| (sets, ranges)))
    {
        let (rows, width) = (bytes.tile_rows(), bytes.tile_width());
        let weight = Vec::from_iter((0..width * DEPTH).map(|_| rng.random_range(weights.clone())));
        let mut left = vec![0.0_f32; rows * STRIDE];
        for row in left.chunks_mut(STRIDE) {
            let (words, scale) = row.split_at_mut(DEPTH / QUAD);
            bytemuck::cast_slice_mut::<_, u8>(words).fill_with(|| rng.random_range(inputs.clone()));
            scale.copy_from_slice(&[1.0, 0.0]);
        }
        let format =
            Arc::new(RowFormat::bytes(set, ByteRows::in_groups(bytes.least_byte(), DEPTH)));
        let read = Box::new(|first: usize, band: &mut [f32]| {
            band.copy_from_slice(&weight[first..][..band.len()]);
            Ok(())
        });
        let (inputs, buffers) = (weight.len() / width, &Default::default());
        let bands = crate::bands::Bands { read, outputs: width, inputs, buffers };
        let panels = Aligned::zeros(QuantizedDense::len(bytes, &format, width));
        let mut dense = QuantizedDense::new(set, bytes, format, width, panels);
        dense.pack(&bands, &vec![0.0; width]).unwrap();
        let mut output = vec![0.0; rows * width];
        let tile = Tile {
            rows,
            format: byte_rows(&dense.format),
            left: &left,
            left_stride: STRIDE,
            panel: dense.words(0..1),
            output: output.as_mut_ptr(),
            residual: None,
            output_stride: width,
            upcoming: &Upcoming::weights(&[]),
        };
        // SAFETY: the output is a whole tile.
        unsafe { bytes.multiply(tile) };

        for (column, weights) in weight.chunks(DEPTH).enumerate() {
            let (mut channel, has_short_sums) = ([0; DEPTH], bytes.has_short_sums());
            let step = set.run(QuantizeChannel { weights, bytes: &mut channel, has_short_sums });
            let channel = channel.map(|byte| i32::from(byte.cast_signed()));
            let is_nearest =
                |(&it, weight): (&i32, &f32)| (it as f32 - weight / step).abs() < 0.501;
            assert!(channel.iter().zip(weights).all(is_nearest));
            for (row, left) in left.chunks(STRIDE).enumerate() {
                let terms = bytemuck::cast_slice(left).iter().zip(channel);
                let sum: i32 = terms.map(|(&byte, weight)| integer(bytes, byte) * weight).sum();
                let name = (set.name(), bytes.extension());
                assert_eq!(output[row * width + column], sum as f32 * step, "{name:?}");
            }
        }
    }
}

#[test]
fn each_group_is_rounded_to_its_own_range_and_outliers_are_kept_whole() {
    const WIDTH: usize = 1101;
    let (mut rng, outliers) = (ChaCha8Rng::seed_from_u64(0), [1100, 5]);
    let mut values = Vec::from_iter(
        (0..11 * WIDTH)
            .map(|at| rng.random_range(-0.3..1.0) * (1 + at / WIDTH + at % WIDTH / 384) as f32),
    );
    values.chunks_mut(WIDTH).for_each(|row| outliers.iter().for_each(|&at| row[at] *= 1e3));
    for (set, bytes) in each_set() {
        let with_outliers = ByteRows::with_outliers(bytes.least_byte(), WIDTH, outliers.into());
        for rows in [ByteRows::in_groups(bytes.least_byte(), WIDTH), with_outliers] {
            let format = RowFormat::bytes(set, rows);
            let (rows, mut words) = (byte_rows(&format), vec![0.0; 11 * format.words()]);
            format.narrow(&values, &mut words, format.words());
            for (values, mut words) in values.chunks(WIDTH).zip(words.chunks(format.words())) {
                for first in (0..WIDTH).step_by(rows.group) {
                    let columns = first..WIDTH.min(first + rows.group);
                    let (quantized, rest) =
                        words.split_at(columns.len().next_multiple_of(8) / QUAD);
                    let (&[step, offset], rest) = rest.split_first_chunk().unwrap();
                    let inliers = || columns.clone().filter(|at| !rows.outliers.contains(at));
                    let reach =
                        |sign: f32| inliers().map(|at| sign * values[at]).fold(0.0, f32::max);
                    assert!((254.0 * step / (reach(1.0) + reach(-1.0)) - 1.0).abs() < 1e-5);
                    for at in inliers() {
                        let byte = integer(bytes, bytemuck::cast_slice(quantized)[at - first]);
                        assert!((byte as f32 + offset - values[at] / step).abs() < 0.501);
                    }
                    words = rest;
                }
                assert!(words.iter().eq(rows.outliers.iter().map(|&at| &values[at])));
            }
        }
    }
}

//! Attention against the reference. Sequences of over 32 tokens, and disentangled positions, take the blocked kernel.

use diptych_artifact::WeightSource;
use diptych_ops::{
    AttentionSpec, DisentangledPositions, PositionProjection, RelativeBias, Rotary, Schema,
    TokenBatch,
};

use super::kernels::{Case, Operation, check_operations, input_scaled};
use super::{IDS, Random, UNIFORM, batch_of, check, with_each_method};
use crate::NativeModel;

#[test]
fn attention_is_right_for_any_length_and_head_width() {
    let lengths = [1, 2, 5, 6, 7, 15, 16, 17, 32, 33, 63, 64, 65, 130];
    for (heads, head_width) in [(1, 1), (3, 5), (2, 16), (4, 26), (2, 64), (1, 81)] {
        check_operations(&input_scaled(2.0), &lengths, 3 * heads * head_width, |_| {
            vec![Operation::Attention { heads }]
        });
    }
    check_operations(&UNIFORM, &[512], 3 * 32, |_| vec![Operation::Attention { heads: 1 }]);
}

#[test]
fn attention_options_are_right_alone_and_together() {
    let lengths = [1, 2, 7, 16, 17, 32, 64, 65, 150];
    for (heads, head_width) in [(1, 2), (3, 10), (2, 34)] {
        check_operations(&input_scaled(2.0), &lengths, 3 * heads * head_width, |schema| {
            let (plain, rotary) = (AttentionSpec::new(heads), Rotary::new(1000.0));
            let bias = RelativeBias::new(&schema.table("bias", 16, heads), 40);
            let windows = [0, 1, 15, 64, 149, usize::MAX].map(|size| plain.clone().window(size));
            let others = [
                plain.clone().scale(0.3),
                plain.clone().rotary(rotary),
                plain.clone().relative_bias(bias.clone()),
                plain.scale(0.1).rotary(rotary.scaling(2.0)).window(21).relative_bias(bias),
            ];
            windows.into_iter().chain(others).map(Operation::AttentionWith).collect()
        });
    }
}

/// An input table of width 12, whose second row is all NaN.
struct SecondWordIsNan;

impl WeightSource for SecondWordIsNan {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let mut values = UNIFORM.read(name, shape)?;
        if name == "input.weight" {
            values[12..24].fill(f32::NAN);
        }
        Ok(values)
    }
}

#[test]
fn a_window_never_reads_a_distant_token() {
    // Multiplying a masked value by a probability of 0 would spread its NaN.
    let (schema, case) =
        Case::new(12, |_| vec![Operation::AttentionWith(AttentionSpec::new(1).window(3))]);
    let mut batch = TokenBatch::default();
    batch.push((0..200).map(|at| (i32::from(at == 100), 0, at)));
    for model in with_each_method(&schema, &SecondWordIsNan, 1) {
        let output = model.run(&batch, &case).remove(0).values;
        let spoilt = Vec::from_iter((0..200).filter(|token| output[4 * token].is_nan()));
        // Under so narrow a window, queries are taken 16 at a time.
        assert!(spoilt.contains(&97) && spoilt.len() <= 18, "{model:?}: {spoilt:?}");
    }
}

#[test]
fn attention_survives_scores_that_overflow_an_exponential() {
    // Whole numbers keep the scores, which reach the thousands, exact.
    let source = Random(|_: &str, value: f32| (value * 40.0).round());
    check_operations(&source, &[3, 40], 3 * 8, |_| vec![Operation::Attention { heads: 2 }]);
}

/// Attention with each option that a long input meets.
pub(super) fn long_options(schema: &mut Schema, heads: usize) -> Vec<Operation> {
    let (plain, rotary) = (AttentionSpec::new(heads), Rotary::new(1000.0));
    let bias = RelativeBias::new(&schema.table("bias", 16, heads), 400);
    let specs = [
        plain.clone(),
        plain.clone().window(0),
        plain.clone().rotary(rotary).window(64),
        plain.clone().relative_bias(bias.clone()),
        plain.scale(0.1).rotary(rotary.scaling(2.0)).window(301).relative_bias(bias),
    ];
    specs.map(Operation::AttentionWith).into()
}

/// Disentangled attention with each term and both, from a layer of their own and from a joint one.
fn disentangled_options(schema: &mut Schema, heads: usize, width: usize) -> Vec<Operation> {
    let [few, many] = [12, 150].map(|rows| schema.table(format!("positions{rows}"), rows, 9));
    let (norm, joint) = (schema.norm("norm", 9, 1e-7), schema.dense("joint", 9, 3 * width));
    let own = PositionProjection::new(&schema.dense("own", 9, width), 0);
    let both = |table| {
        let (keys, queries) =
            (PositionProjection::new(&joint, width), PositionProjection::new(&joint, 0));
        DisentangledPositions::new(table).keys(keys).queries(queries)
    };
    let plain = AttentionSpec::new(heads).scale((12.0 * width as f32).sqrt().recip());
    let with = |positions| plain.clone().disentangled(positions);
    let specs = [
        with(DisentangledPositions::new(&few).keys(own.clone())),
        with(DisentangledPositions::new(&many).queries(own.clone())),
        with(both(&many).queries(own)),
        with(both(&many).max_distance(100)),
        with(both(&many).max_distance(100).norm(&norm)),
        // These buckets are narrower than one position, so some rows are skipped.
        with(both(&many).max_distance(50)),
        with(both(&few).max_distance(40)).rotary(Rotary::new(100.0)).window(30),
    ];
    specs.map(Operation::AttentionWith).into()
}

#[test]
fn long_sequences_are_right_with_every_option() {
    // The last block of queries has from one to four vectors of 16.
    for (lengths, heads, head_width) in
        [([513, 3], 1, 32), ([530, 1], 3, 2), ([40, 555], 1, 14), ([640, 7], 2, 6)]
    {
        check_operations(&input_scaled(2.0), &lengths, 3 * heads * head_width, |schema| {
            long_options(schema, heads)
        });
    }
}

#[test]
fn rotary_positions_are_right_at_the_end_of_a_long_input() {
    let spec = AttentionSpec::new(2).rotary(Rotary::new(160_000.0));
    let (schema, case) = Case::new(3 * 2 * 32, |_| vec![Operation::AttentionWith(spec)]);
    let mut batch = batch_of(&[5]);
    batch.push((8172..8193).map(|at| (at % IDS as i32, 0, at)));
    check(&schema, &UNIFORM, &batch, &case, 3e-6);
}

#[test]
fn disentangled_positions_are_right_for_any_length_and_head_width() {
    let lengths = [1, 2, 7, 17, 48, 49, 64, 65, 170];
    for (heads, head_width) in [(1, 2), (3, 10), (2, 34)] {
        let width = heads * head_width;
        check_operations(&input_scaled(2.0), &lengths, 3 * width, |schema| {
            disentangled_options(schema, heads, width)
        });
    }
}

#[test]
fn the_blocked_softmax_follows_a_greatest_score_that_keeps_rising() {
    /// Row `id` has a query of ones, and a key and a value that grow with `id`.
    struct Rising;
    impl WeightSource for Rising {
        fn read(&self, _: &str, _: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
            Ok((0..IDS).flat_map(|id| [1.0, 4.0 * id as f32 - 200.0, id as f32]).collect())
        }
    }
    let specs = [AttentionSpec::new(1), AttentionSpec::new(1).window(70)];
    let (schema, case) = Case::new(3, |_| specs.map(Operation::AttentionWith).into());
    let mut batch = TokenBatch::default();
    batch.push((0..580).map(|at| (at / 6, 0, at)));
    batch.push((0..580).map(|at| (96 - at / 6, 0, at)));
    check(&schema, &Rising, &batch, &case, 3e-6);
}

#[test]
fn the_blocked_kernel_gives_the_same_bits_in_any_batch_and_on_any_number_of_threads() {
    let (schema, case) = Case::new(3 * 8, |schema| {
        let mut operations = long_options(schema, 2);
        operations.extend(disentangled_options(schema, 2, 8).pop());
        operations
    });
    // The longest is a part that waits for the others, and needs larger tables of positions.
    let lengths = [9, 1030, 200, 520];
    let many = with_each_method(&schema, &UNIFORM, 3);
    for (one, many) in with_each_method(&schema, &UNIFORM, 1).iter().zip(&many).take(3) {
        let alone = lengths.map(|length| one.run(&batch_of(&[length]), &case));
        for (index, output) in many.run(&batch_of(&lengths), &case).iter().enumerate() {
            let alone = alone.iter().flat_map(|outputs| &outputs[index].values);
            assert!(output.values.iter().eq(alone), "{many:?}: output {index}");
        }
    }
}

#[test]
fn the_blocked_kernel_hides_no_nan_and_keeps_none_for_the_next_pass() {
    let (schema, case) = Case::new(12, |schema| long_options(schema, 1));
    let batch_with = |word| {
        let mut batch = TokenBatch::default();
        batch.push((0..520).map(|at| (if at == 100 { word } else { 2 + at % 9 }, 0, at)));
        batch
    };
    for model in with_each_method(&schema, &SecondWordIsNan, 2) {
        let before = model.run(&batch_with(0), &case);
        let spoilt = model.run(&batch_with(1), &case);
        assert!(spoilt.iter().all(|output| output.values[4 * 100].is_nan()), "{model:?}");
        assert!(spoilt[0].values.iter().all(|value| value.is_nan()), "{model:?}");
        // No block of queries from here on has that token in its window of 64.
        assert!(spoilt[2].values[4 * 192..] == before[2].values[4 * 192..], "{model:?}");
        assert!(model.run(&batch_with(0), &case) == before, "{model:?}");
    }
}

#[test]
fn long_rows_take_the_memory_of_one_which_is_linear_in_its_length() {
    const WIDTH: usize = 16;
    let (schema, case) = Case::new(3 * WIDTH, |_| vec![Operation::Attention { heads: 1 }]);
    for length in [1500, 3000] {
        let model = NativeModel::load(&schema, &UNIFORM, Some(3)).unwrap();
        model.run(&batch_of(&[length; 3]), &case);
        // The input is three widths, the gathered keys and values two, and the output one.
        assert!(model.buffered_values() < 8 * WIDTH * length, "{}", model.buffered_values());
    }
}

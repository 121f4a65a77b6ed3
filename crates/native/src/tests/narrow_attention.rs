//! Attention in bf16 and in integers against the f64 reference. It needs over 32 tokens, and heads of 16 or more.

use diptych_artifact::WeightSource;
use diptych_ops::{AttentionSpec, TokenBatch};

use super::attention::long_options;
use super::kernels::{Case, Operation, input_scaled};
use super::{IDS, Random, UNIFORM, batch_of, check_methods};
use crate::kernels::Products;
use crate::{Method, NativeModel};

const TOLERANCE: f64 = 0.01;

fn methods() -> impl Iterator<Item = Method> {
    Method::available_bf16().chain(Method::available_int8())
}

fn load(method: Method, schema: &diptych_ops::Schema, source: &dyn WeightSource) -> NativeModel {
    NativeModel::load_for(method, schema, source, Some(2)).unwrap()
}

/// One head, whose query, key and value for each word come from a function of the word and the column.
struct Head<F>(F);

impl<F: Fn(usize, usize) -> [f32; 3] + Sync> WeightSource for Head<F> {
    fn read(&self, _: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let (width, depth) = (shape[1], shape[1] / 3);
        Ok((0..IDS * width).map(|at| self.0(at / width, at % depth)[at % width / depth]).collect())
    }
}

fn sequence(length: i32, word: impl Fn(i32) -> i32) -> TokenBatch {
    let mut batch = TokenBatch::default();
    batch.push((0..length).map(|at| (word(at), 0, at)));
    batch
}

#[test]
fn any_length_and_head_width_is_close() {
    for (heads, head_width) in [(1, 16), (3, 17), (2, 26), (1, 64), (1, 81)] {
        let (schema, case) =
            Case::new(3 * heads * head_width, |_| vec![Operation::Attention { heads }]);
        let batch = batch_of(&[33, 64, 65, 111, 130]);
        check_methods(methods(), &schema, &input_scaled(1.5), &batch, &case, TOLERANCE);
    }
}

#[test]
fn every_option_is_close() {
    let (schema, case) = Case::new(3 * 2 * 18, |schema| {
        let mut operations = long_options(schema, 2);
        operations.push(Operation::AttentionWith(AttentionSpec::new(2).window(15)));
        operations
    });
    check_methods(methods(), &schema, &input_scaled(1.5), &batch_of(&[40, 333]), &case, TOLERANCE);
}

#[test]
fn operands_are_narrowed_wherever_there_are_instructions_for_them() {
    let (schema, case) = Case::new(3 * 16, |_| vec![Operation::Attention { heads: 1 }]);
    for method in methods() {
        let in_f32 = Method { products: Products::F32, ..method };
        let [narrow, full] = [method, in_f32].map(|it| load(it, &schema, &UNIFORM));
        let is_same = |length| {
            narrow.run(&batch_of(&[length]), &case) == full.run(&batch_of(&[length]), &case)
        };
        let name = method.to_string();
        assert_eq!(is_same(33), !name.contains("bf16") && !name.contains("VNNI"), "{name}");
        assert!(is_same(32), "{name}");
    }
}

#[test]
fn many_small_weights_count_beside_one_that_is_large() {
    // The first token weighs 2¹⁰ times as much as each of the others, in numbers that bf16 holds exactly.
    let query = 4.0 * std::f32::consts::LN_2;
    let source = Head(|word, _| if word == 0 { [query, 0.625, -1.0] } else { [query, 0.0, 2.0] });
    let (schema, case) = Case::new(3 * 16, |_| vec![Operation::Attention { heads: 1 }]);
    check_methods(methods(), &schema, &source, &sequence(1000, |at| at.min(1)), &case, TOLERANCE);
}

#[test]
fn the_greatest_weights_and_values_overflow_no_sum_whatever_their_size() {
    let (schema, case) = Case::new(3 * 16, |_| vec![Operation::Attention { heads: 1 }]);
    for size in [1.0, -1e15, 1e-15, 0.0] {
        let source = Head(|_, _| [30.0, 1e3, size]);
        check_methods(methods(), &schema, &source, &batch_of(&[130]), &case, 0.004);
    }
}

#[test]
fn the_softmax_follows_a_greatest_score_that_keeps_rising() {
    let source = Head(|word, _| [1.0, word as f32 - 50.0, word as f32]);
    let specs = [AttentionSpec::new(1), AttentionSpec::new(1).window(70)];
    let (schema, case) = Case::new(3 * 16, |_| specs.map(Operation::AttentionWith).into());
    for batch in [sequence(290, |at| at / 3), sequence(290, |at| 96 - at / 3)] {
        check_methods(methods(), &schema, &source, &batch, &case, 0.004);
    }
}

#[test]
fn a_nan_in_a_query_a_key_or_a_value_shows_and_is_gone_in_the_next_pass() {
    let (schema, case) = Case::new(3 * 17, |_| vec![Operation::Attention { heads: 1 }]);
    for (method, part) in methods().flat_map(|method| [0, 1, 2].map(|part| (method, part))) {
        let source = Head(|word, column| {
            let mut parts = [0.1, 0.2, 0.3].map(|rate| (rate * (word * column) as f32).sin());
            parts[part] = if (word, column) == (0, 3) { f32::NAN } else { parts[part] };
            parts
        });
        let model = load(method, &schema, &source);
        let before = model.run(&sequence(71, |at| 1 + at), &case);
        let spoilt = model.run(&sequence(80, |at| (at + 9) % 80), &case);
        assert!(spoilt[0].values[71 * 17 + 3].is_nan(), "{method}: part {part}");
        assert!(model.run(&sequence(71, |at| 1 + at), &case) == before, "{method}: part {part}");
    }
}

#[test]
fn results_are_identical_in_any_batch() {
    let (schema, case) = Case::new(3 * 2 * 16, |schema| long_options(schema, 2));
    for model in methods().map(|method| load(method, &schema, &Random(|_: &str, it| 2.0 * it))) {
        let alone = model.run(&batch_of(&[77]), &case);
        for (all, alone) in model.run(&batch_of(&[9, 90, 77]), &case).iter().zip(alone) {
            assert!(all.values.ends_with(&alone.values), "{model:?}");
        }
    }
}

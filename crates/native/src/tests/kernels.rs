//! Each operation against the reference, at sizes on both sides of every tile and block edge.

use diptych_artifact::WeightSource;
use diptych_ops::{
    Activation, AttentionSpec, Dense, Forward, Gate, Lookup, Norm, Ops, Pooling, Schema, Table,
};

use super::{IDS, Random, UNIFORM, batch_of, check, with_each_method};

const TOLERANCE: f64 = 3e-6;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a case has few operations")]
pub(super) enum Operation {
    Embed(Vec<(Table, Lookup)>),
    Dense(Dense, Activation),
    Norm(Norm),
    DenseAddNorm(Dense, Table, Norm),
    NormDense(Norm, Dense),
    PreNormAdd(Norm),
    Gated(Activation, Gate),
    DenseGated(Dense, Activation, Gate),
    Attention { heads: usize },
    AttentionWith(AttentionSpec),
    Pool(Pooling, usize),
    L2Normalize,
}

/// Operations that each read the words' rows of the table `input`.
#[derive(Debug)]
pub(super) struct Case {
    input: Table,
    operations: Vec<Operation>,
}

impl Case {
    pub(super) fn new(
        width: usize,
        declare: impl FnOnce(&mut Schema) -> Vec<Operation>,
    ) -> (Schema, Self) {
        let mut schema = Schema::default();
        let input = schema.table("input", IDS, width);
        let operations = declare(&mut schema);
        (schema, Self { input, operations })
    }
}

impl Forward for Case {
    fn forward<O: Ops>(&self, ops: &mut O) -> Vec<O::Tensor> {
        let apply = |operation: &Operation| {
            let x = ops.embed(&[(self.input.clone(), Lookup::Word)]);
            match operation {
                Operation::Embed(tables) => ops.embed(tables),
                Operation::Dense(dense, activation) => ops.dense(&x, dense, *activation),
                Operation::Norm(norm) => ops.norm(x, norm),
                Operation::DenseAddNorm(dense, residual, norm) => {
                    let residual = ops.embed(&[(residual.clone(), Lookup::Position)]);
                    ops.dense_add_norm(&x, dense, 0.5, &residual, norm)
                }
                Operation::Attention { heads } => ops.self_attention(&x, *heads, 0.5),
                Operation::AttentionWith(spec) => ops.attention(&x, spec),
                Operation::NormDense(norm, dense) => {
                    let normalized = ops.norm(x, norm);
                    ops.dense(&normalized, dense, Activation::Identity)
                }
                Operation::PreNormAdd(norm) => {
                    let normalized = ops.pre_norm(&x, norm);
                    ops.add(&x, &normalized)
                }
                Operation::Gated(activation, gate) => ops.gated_multiply(&x, *activation, *gate),
                Operation::DenseGated(dense, activation, gate) => {
                    ops.dense_gated(&x, dense, *activation, *gate)
                }
                Operation::Pool(pooling, skipped) => ops.pool_after(&x, *pooling, *skipped),
                Operation::L2Normalize => ops.l2_normalize(x),
            }
        };
        self.operations.iter().map(apply).collect()
    }
}

pub(super) fn check_operations(
    source: &dyn WeightSource,
    lengths: &[usize],
    width: usize,
    declare: impl FnOnce(&mut Schema) -> Vec<Operation>,
) {
    let (schema, case) = Case::new(width, declare);
    check(&schema, source, &batch_of(lengths), &case, TOLERANCE);
}

pub(super) fn input_scaled(factor: f32) -> impl WeightSource {
    Random(move |name: &str, value| if name == "input.weight" { value * factor } else { value })
}

pub(super) fn dense(schema: &mut Schema, inputs: usize, outputs: usize) -> Operation {
    Operation::Dense(schema.dense("dense", inputs, outputs), Activation::Identity)
}

pub(super) fn each_activation(dense: &Dense) -> Vec<Operation> {
    use Activation::{GeluErf, GeluTanh, Relu, Silu, Tanh};
    [GeluErf, GeluTanh, Relu, Tanh, Silu]
        .map(|function| Operation::Dense(dense.clone(), function))
        .into()
}

/// Gated layers whose halves are whole panels on every instruction set, on some, and on none.
fn each_gated_layer(schema: &mut Schema, inputs: usize) -> Vec<Operation> {
    let layers = [64, 192, 48, 35].map(|half| schema.dense("dense", inputs, 2 * half));
    let gates = [(Activation::GeluErf, Gate::First), (Activation::Silu, Gate::Second)];
    let gated =
        |layer: &Dense| gates.map(|(it, gate)| Operation::DenseGated(layer.clone(), it, gate));
    layers.iter().flat_map(gated).collect()
}

fn each_pooling() -> Vec<Operation> {
    use Pooling::{First, Last, Max, Mean, MeanSqrtLength, WeightedMean};
    [0, 2]
        .map(|skipped| {
            [First, Mean, MeanSqrtLength, Max, WeightedMean, Last]
                .map(|it| Operation::Pool(it, skipped))
        })
        .into_iter()
        .flatten()
        .collect()
}

#[test]
fn embedding_sums_every_kind_of_lookup() {
    for width in [1, 19, 128] {
        check_operations(&UNIFORM, &[1, 300, 9], width, |schema| {
            let lookups = [Lookup::Word, Lookup::Position, Lookup::Type, Lookup::Row(3)];
            let table = |lookup| (schema.table(format!("{lookup:?}"), IDS, width), lookup);
            vec![Operation::Embed(lookups.map(table).into())]
        });
    }
}

#[test]
fn products_are_right_for_every_shape_of_tile() {
    for rows in 1..=17 {
        let outputs = (1..=17).chain([31, 32, 33, 48, 63, 64, 65, 80, 81, 97, 127, 128, 129]);
        check_operations(&UNIFORM, &[rows], 65, |schema| {
            outputs.map(|outputs| dense(schema, 65, outputs)).collect()
        });
    }
}

#[test]
fn products_are_right_across_blocks_of_depth_and_rows() {
    let depths = [1, 2, 3, 64, 65, 66, 767, 768, 769, 1543, 3072].map(|depth| (7, depth));
    for (rows, depth) in depths.into_iter().chain([(192, 64), (193, 64), (601, 800)]) {
        check_operations(&UNIFORM, &[rows], depth, |schema| vec![dense(schema, depth, 83)]);
    }
}

#[test]
fn activations_are_right_from_tiny_inputs_to_huge_ones() {
    for scale in [0.01, 1.0, 4.0, 30.0, 1e6] {
        check_operations(&input_scaled(scale), &[IDS], 1, |schema| {
            each_activation(&schema.dense("dense", 1, 67))
        });
    }
}

#[test]
fn an_activation_applies_once_after_the_whole_depth() {
    check_operations(&input_scaled(0.05), &[8], 1600, |schema| {
        each_activation(&schema.dense("dense", 1600, 70))
    });
}

#[test]
fn products_keep_their_accuracy_whatever_the_sizes_of_their_operands() {
    for (x, w) in [(1e4, 1e-4), (1e-4, 1e4), (1e30, 1e-3), (1e-30, 1.0), (1e-3, 1e25), (0.0, 1.0)] {
        let source = Random(|name: &str, value| match name {
            "input.weight" => value * x,
            "dense.weight" => value * w,
            _ => 0.0,
        });
        check_operations(&source, &[9], 200, |schema| vec![dense(schema, 200, 70)]);
    }
}

#[test]
fn products_keep_their_accuracy_on_lopsided_rows() {
    // As in trained models: a few huge features, mostly zeros, or all of one sign.
    let shapes: [fn(f32) -> f32; 3] =
        [|v| if v > 0.99 { 200.0 * v } else { v }, |v| (v - 0.9).max(0.0), f32::abs];
    for (shape, lopsided) in shapes.iter().flat_map(|s| [(s, "input.weight"), (s, "dense.weight")])
    {
        let source =
            Random(|name: &str, value| if name == lopsided { shape(value) } else { value });
        check_operations(&source, &[40], 768, |schema| vec![dense(schema, 768, 70)]);
    }
}

#[test]
fn layer_norm_is_right_for_any_width_and_epsilon() {
    for width in (1..=35).chain([312, 768]) {
        check_operations(&UNIFORM, &[3, 60], width, |schema| {
            [1e-5, 0.5].map(|epsilon| Operation::Norm(schema.norm("norm", width, epsilon))).into()
        });
    }
}

#[test]
fn layer_norm_keeps_its_accuracy_under_a_large_mean() {
    let (schema, case) =
        Case::new(100, |schema| vec![Operation::Norm(schema.norm("norm", 100, 1e-12))]);
    let source =
        Random(|name: &str, value| value + if name == "input.weight" { 300.0 } else { 0.0 });
    // An f32 near 300 resolves 3e-5. A variance from the sum of squares would be off by 1e-2.
    check(&schema, &source, &batch_of(&[20]), &case, 1e-4);
}

#[test]
fn the_residual_is_added_once_before_the_norm() {
    for (inputs, outputs) in [(5, 3), (48, 64), (1000, 77)] {
        check_operations(&UNIFORM, &[9, 4], inputs, |schema| {
            let dense = schema.dense("dense", inputs, outputs);
            let residual = schema.table("residual", IDS, outputs);
            vec![Operation::DenseAddNorm(dense, residual, schema.norm("norm", outputs, 1e-12))]
        });
    }
}

#[test]
fn the_operations_of_a_pre_norm_block_are_right() {
    for width in [2, 14, 32, 70] {
        check_operations(&input_scaled(4.0), &[3, 60], width, |schema| {
            vec![
                Operation::PreNormAdd(schema.norm_without_bias("norm", width, 1e-2)),
                Operation::Dense(schema.dense_without_bias("dense", width, 19), Activation::Silu),
                Operation::Gated(Activation::GeluErf, Gate::First),
                Operation::Gated(Activation::Silu, Gate::Second),
            ]
        });
    }
}

#[test]
fn a_gate_is_applied_once_after_the_whole_depth() {
    for (rows, depth) in [(1, 5), (13, 64), (400, 8), (7, 800)] {
        check_operations(&input_scaled(0.3), &[rows], depth, |all| each_gated_layer(all, depth));
    }
}

#[test]
fn pooling_and_normalizing_are_right() {
    for width in [1, 7, 384] {
        check_operations(&UNIFORM, &[1, 2, 50, 13], width, |_| each_pooling());
        for scale in [0.0, 1e-15, 1.0, 1e25] {
            check_operations(&input_scaled(scale), &[9], width, |_| vec![Operation::L2Normalize]);
        }
    }
}

#[test]
fn no_operation_hides_a_nan() {
    let (schema, case) = Case::new(66, |schema| {
        let norm = Operation::Norm(schema.norm("norm", 66, 1e-5));
        let mut operations = vec![norm, Operation::Attention { heads: 1 }, Operation::L2Normalize];
        operations.extend(each_activation(&schema.dense("dense", 66, 70)));
        operations.extend(each_pooling());
        operations
    });
    for model in with_each_method(&schema, &input_scaled(f32::NAN), 1) {
        for (output, operation) in model.run(&batch_of(&[3]), &case).iter().zip(&case.operations) {
            assert!(output.values.iter().all(|value| value.is_nan()), "{model:?}: {operation:?}");
        }
    }
}

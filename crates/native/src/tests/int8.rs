//! Dense layers in 8 bits against the f64 reference. `kernels::int8` checks the integer sums exactly.

use diptych_artifact::WeightSource;
use diptych_ops::{Activation, Gate, Schema};

use super::kernels::{Case, Operation, dense, each_activation, input_scaled};
use super::reference::activate;
use super::{IDS, Random, UNIFORM, batch_of, check_methods};
use crate::kernels::Products;
use crate::{Method, NativeModel};

const TOLERANCE: f64 = 0.025;

fn check(
    source: &dyn WeightSource,
    rows: usize,
    width: usize,
    declare: impl FnOnce(&mut Schema) -> Vec<Operation>,
) {
    let (schema, case) = Case::new(width, declare);
    check_methods(Method::available_int8(), &schema, source, &batch_of(&[rows]), &case, TOLERANCE);
}

#[test]
fn products_are_close_for_every_shape() {
    for (rows, depth) in
        (1..=13).map(|rows| (rows, 63 + rows)).chain([(400, 96), (7, 385), (7, 3072)])
    {
        check(&UNIFORM, rows, depth, |schema| {
            [64, 65, 79, 80, 129].map(|outputs| dense(schema, depth, outputs)).into()
        });
    }
}

#[test]
fn activations_and_residuals_follow_the_rescaling() {
    check(&input_scaled(0.1), 9, 100, |schema| {
        let layer = schema.dense("dense", 100, 70);
        let mut operations = each_activation(&layer);
        let (residual, norm) = (schema.table("residual", IDS, 70), schema.norm("norm", 70, 1e-12));
        operations.push(Operation::DenseAddNorm(layer, residual, norm));
        operations
    });
}

#[test]
fn a_gate_follows_the_rescaling_of_both_halves() {
    let (schema, case) = Case::new(100, |schema| {
        let layer = schema.dense("dense", 100, 2 * 192);
        vec![
            Operation::Dense(layer.clone(), Activation::Identity),
            Operation::DenseGated(layer.clone(), Activation::Silu, Gate::First),
            Operation::DenseGated(layer, Activation::Relu, Gate::Second),
        ]
    });
    for method in Method::available_int8() {
        let model = NativeModel::load_for(method, &schema, &UNIFORM, Some(2)).unwrap();
        let outputs = model.run(&batch_of(&[13]), &case);
        for at in 0..13 * 192 {
            let half = |start| f64::from(outputs[0].values[at / 192 * 2 * 192 + start + at % 192]);
            let (first, second) = (half(0), half(192));
            let expected = [activate(Activation::Silu, first) * second, first * second.max(0.0)];
            for (output, expected) in outputs[1..].iter().zip(expected) {
                let error = f64::from(output.values[at]) - expected;
                assert!(error.abs() <= 1e-5 * expected.abs(), "{method}: value {at}");
            }
        }
    }
}

#[test]
fn the_rough_gelu_keeps_its_bound() {
    // With no weights, the bias alone is activated.
    let source =
        Random(|name: &str, value: f32| if name == "dense.bias" { 6.0 * value } else { 0.0 });
    let (schema, case) = Case::new(64, |schema| {
        vec![Operation::Dense(schema.dense("dense", 64, 3000), Activation::GeluErf)]
    });
    check_methods(Method::available_int8(), &schema, &source, &batch_of(&[1]), &case, 2.1e-4 / 6.0);
}

#[test]
fn operands_of_any_size_and_sign_are_scaled_and_nothing_saturates() {
    let shapes: [fn(f32) -> f32; 7] =
        [|v| v * 1e15, |v| v * 1e-15, f32::abs, |v| -v.abs(), |_| 1.0, |_| -1.0, |_| 0.0];
    for (x, w) in shapes.iter().flat_map(|x| shapes.iter().map(move |w| (x, w))) {
        // Beside a constant operand, the other's values must not cancel.
        let source = Random(|name: &str, value: f32| match name {
            "input.weight" => x(value + 0.5),
            "dense.weight" => w(value + 0.5),
            _ => 0.0,
        });
        check(&source, 7, 200, |schema| vec![dense(schema, 200, 70)]);
    }
}

#[test]
fn every_instruction_set_quantizes_alike_and_none_is_f32() {
    let (schema, case) = Case::new(300, |schema| vec![dense(schema, 300, 70)]);
    let run = |method| {
        let model = NativeModel::load_for(method, &schema, &UNIFORM, Some(1)).unwrap();
        model.run(&batch_of(&[20]), &case).remove(0).values
    };
    let gap =
        |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    let full = run(Method::fastest());
    // Weights have a smaller range where products pass through 16-bit sums.
    let has_short_sums =
        |method: &Method| matches!(method.products, Products::Int8(it) if it.has_short_sums());
    for method in Method::available_int8() {
        let is_alike = |other: &Method| has_short_sums(other) == has_short_sums(&method);
        let first = run(Method::available_int8().find(is_alike).unwrap());
        assert!(gap(&first, &full) > 1e-2);
        assert!(gap(&run(method), &first) < 1e-4, "{method}");
    }
}

#[test]
fn channels_that_the_norms_single_out_do_not_coarsen_the_others() {
    /// Two channels have 100 times the others' scale, and next to no weight in the layer.
    struct Outliers;
    impl WeightSource for Outliers {
        fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
            let mut values = UNIFORM.read(name, shape)?;
            for row in values.chunks_mut(200) {
                match name {
                    "norm.weight" => (row[7], row[199]) = (100.0, -100.0),
                    "dense.weight" => (row[7], row[199]) = (0.01 * row[7], 0.01 * row[199]),
                    _ => {}
                }
            }
            Ok(values)
        }
    }
    check(&Outliers, 9, 200, |schema| {
        vec![Operation::NormDense(schema.norm("norm", 200, 1e-12), schema.dense("dense", 200, 70))]
    });
}

//! Dense layers in bf16 against the f64 reference, whose operands are rounded beforehand.

use diptych_ops::{Activation, Gate};

use super::kernels::{Case, Operation, dense, each_activation};
use super::{IDS, Random, UNIFORM, batch_of, check_methods};
use crate::{Method, NativeModel};

/// The nearest bf16 value, with ties to even.
fn rounded(value: f32) -> f32 {
    let unit = 2.0_f32.powf(value.abs().log2().floor() - 7.0);
    (value / unit).round_ties_even() * unit
}

const ROUNDED: Random<fn(&str, f32) -> f32> =
    Random(|name, value| if name.ends_with("bias") { value } else { rounded(value) });

#[test]
fn products_of_bf16_values_are_as_exact_as_in_f32() {
    let depths = [1, 2, 3, 31, 32, 33, 64, 1535, 1536, 1537, 3072].map(|depth| (7, depth));
    for (rows, depth) in (1..=13).map(|rows| (rows, 65)).chain(depths).chain([(401, 96)]) {
        let (schema, case) =
            Case::new(depth, |schema| [2, 17, 48, 129].map(|it| dense(schema, depth, it)).into());
        check_methods(Method::available_bf16(), &schema, &ROUNDED, &batch_of(&[rows]), &case, 3e-6);
    }
}

#[test]
fn both_operands_are_rounded_to_the_nearest() {
    let (schema, case) = Case::new(101, |schema| vec![dense(schema, 101, 70)]);
    for method in Method::available_bf16() {
        let [plain, before] = [UNIFORM, ROUNDED].map(|source| {
            let model = NativeModel::load_for(method, &schema, &source, Some(1)).unwrap();
            model.run(&batch_of(&[20]), &case)
        });
        assert!(plain == before, "{method}");
    }
}

#[test]
fn activations_residuals_and_gates_follow_the_product() {
    let (schema, case) = Case::new(100, |schema| {
        let (layer, gated) = (schema.dense("dense", 100, 70), schema.dense("gated", 100, 256));
        let (residual, norm) = (schema.table("residual", IDS, 70), schema.norm("norm", 70, 1e-12));
        let mut operations = each_activation(&layer);
        operations.push(Operation::DenseAddNorm(layer, residual, norm));
        operations.push(Operation::DenseGated(gated, Activation::Silu, Gate::Second));
        operations
    });
    // The outputs reach about 10, and GELU is within 2e-4.
    check_methods(Method::available_bf16(), &schema, &ROUNDED, &batch_of(&[9]), &case, 3e-5);
}

//! Layer normalization's output and gradients against its definition in f64.

use super::gradients::{
    assert_close, assert_is_gradient, assert_same_on_any_threads, random, widen,
};
use crate::kernels::norm::Norm;
use crate::simd::InstructionSet;

const EPSILON: f32 = 1e-3;

/// x, the scale, the shift and the output's gradient.
fn operands(rows: usize, width: usize) -> [Vec<f32>; 4] {
    let x = random(1, rows * width).iter().map(|value| 2.0 * value + 1.0).collect();
    [x, random(2, width), random(3, width), random(4, rows * width)]
}

/// The output, and the gradients of x, the scale and the shift.
fn reference([x, scale, shift, upstream]: [&[f64]; 4]) -> [Vec<f64>; 4] {
    let width = scale.len();
    let mean = |term: &dyn Fn(usize) -> f64| (0..width).map(term).sum::<f64>() / width as f64;
    let [mut output, mut x_gradient, mut scale_gradient, mut shift_gradient] =
        [0, 0, width, width].map(|len| vec![0.0; len]);
    for (x, upstream) in x.chunks(width).zip(upstream.chunks(width)) {
        let center = mean(&|at| x[at]);
        let deviation = (mean(&|at| (x[at] - center).powi(2)) + f64::from(EPSILON)).sqrt();
        let z = |at: usize| (x[at] - center) / deviation;
        let g = |at: usize| upstream[at] * scale[at];
        let (level, slope) = (mean(&g), mean(&|at| g(at) * z(at)));
        for at in 0..width {
            output.push(z(at) * scale[at] + shift[at]);
            x_gradient.push((g(at) - level - z(at) * slope) / deviation);
            scale_gradient[at] += upstream[at] * z(at);
            shift_gradient[at] += upstream[at];
        }
    }
    [output, x_gradient, scale_gradient, shift_gradient]
}

/// What the kernels make of [`reference`].
fn run(
    set: InstructionSet,
    [x, scale, shift, upstream]: &[Vec<f32>; 4],
    has_shift: bool,
) -> [Vec<f32>; 4] {
    let mut results = [x, x, scale, scale].map(|like| vec![f32::NAN; like.len()]);
    let [output, x_gradient, scale_gradient, shift_gradient] = &mut results;
    let norm = Norm { set, x, scale, epsilon: EPSILON };
    norm.forward(has_shift.then_some(shift), output);
    norm.backward(upstream, x_gradient, scale_gradient, shift_gradient);
    results
}

#[test]
fn the_reference_gradients_match_finite_differences() {
    let operands = operands(3, 5).map(|values| widen(&values));
    let operands = operands.each_ref().map(Vec::as_slice);
    for (index, gradient) in reference(operands)[1..].iter().enumerate() {
        assert_is_gradient(gradient, operands[index], operands[3], |changed| {
            let mut operands = operands;
            operands[index] = changed;
            reference(operands)[0].clone()
        });
    }
}

#[test]
fn the_kernels_match_the_reference() {
    for (rows, width) in [(0, 4), (1, 1), (3, 7), (64, 16), (65, 33), (200, 384)] {
        for has_shift in [false, true] {
            let operands = operands(rows, width);
            let mut wide = operands.each_ref().map(|values| widen(values));
            if !has_shift {
                wide[2].fill(0.0);
            }
            let expected = reference(wide.each_ref().map(Vec::as_slice));
            for set in InstructionSet::available() {
                for (index, found) in run(set, &operands, has_shift).iter().enumerate() {
                    let context = format!("result {index} of [{rows}, {width}], {}", set.name());
                    assert_close(found, &expected[index], [3e-6, 1.0], &context);
                }
            }
        }
    }
}

#[test]
fn a_nan_spreads_through_its_own_row_alone() {
    let mut operands = operands(3, 21);
    operands[0][30] = f32::NAN;
    for set in InstructionSet::available() {
        for found in &run(set, &operands, true)[..2] {
            assert!(found.iter().enumerate().all(|(at, value)| value.is_nan() == (at / 21 == 1)));
        }
    }
}

#[test]
fn the_bits_are_the_same_on_any_number_of_threads() {
    let operands = operands(1000, 50);
    assert_same_on_any_threads(|set| run(set, &operands, true).concat());
}

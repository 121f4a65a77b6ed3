//! What the tests of the training kernels share.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::simd::InstructionSet;

/// Values from -1 to 1.
pub(super) fn random(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub(super) fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// Requires each value to be within `tolerance`, relative to the largest expected one or to `unit`.
pub(super) fn assert_close(
    found: &[f32],
    expected: &[f64],
    [tolerance, unit]: [f64; 2],
    context: &str,
) {
    assert_eq!(found.len(), expected.len(), "{context}");
    let largest = expected.iter().fold(unit, |largest, value| value.abs().max(largest));
    for (at, (&found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (f64::from(found) - expected).abs() <= tolerance * largest;
        assert!(is_close, "value {at} is {found}, not {expected}: {context}");
    }
}

/// Holds `gradient` to central differences of `upstream · function(x)`.
pub(super) fn assert_is_gradient(
    gradient: &[f64],
    x: &[f64],
    upstream: &[f64],
    function: impl Fn(&[f64]) -> Vec<f64>,
) {
    const STEP: f64 = 1e-5;
    assert_eq!(gradient.len(), x.len());
    for (at, found) in gradient.iter().enumerate() {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut x = x.to_vec();
            x[at] += step;
            function(&x).iter().zip(upstream).map(|(a, b)| a * b).sum::<f64>()
        });
        let expected = (above - below) / (2.0 * STEP);
        assert!((found - expected).abs() < 1e-7, "slope {at} is {found}, not {expected}");
    }
}

/// Requires `kernel` to give the same bits on 1, 2 and 5 threads, with each instruction set.
pub(super) fn assert_same_on_any_threads(kernel: impl Fn(InstructionSet) -> Vec<f32> + Sync) {
    for set in InstructionSet::available() {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            Vec::from_iter(pool.install(|| kernel(set)).into_iter().map(f32::to_bits))
        });
        assert!(one == two && one == five, "{}", set.name());
    }
}

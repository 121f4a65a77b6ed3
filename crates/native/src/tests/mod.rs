//! Every test runs with each method on each instruction set that this processor has.

mod attention;
mod bf16;
mod executor;
mod fusion;
mod gradients;
mod int8;
mod kernels;
mod model;
mod narrow_attention;
mod norm;
mod packed_file;
mod reference;
mod training_attention;

use std::hash::{DefaultHasher, Hash, Hasher};

use diptych_artifact::{Error, WeightSource};
use diptych_ops::{Forward, Schema, TokenBatch};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::reference::Reference;
use crate::NativeModel;
use crate::kernels::Method;

/// The rows of the tables that [`batch_of`] looks up.
const IDS: usize = 97;

/// Weights from -1 to 1, seeded by their name, each then passed with that name to the function.
struct Random<F>(F);

/// [`Random`] weights as they are drawn.
const UNIFORM: Random<fn(&str, f32) -> f32> = Random(|_, value| value);

impl<F: Fn(&str, f32) -> f32 + Sync> WeightSource for Random<F> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let mut rng = ChaCha8Rng::seed_from_u64(hasher.finish());
        Ok((0..shape.iter().product()).map(|_| self.0(name, rng.random_range(-1.0..1.0))).collect())
    }
}

/// Sequences of these lengths, whose ids depend on nothing else.
fn batch_of(lengths: &[usize]) -> TokenBatch {
    let mut batch = TokenBatch::default();
    for &length in lengths {
        let id = |value: usize| (value % IDS) as i32;
        batch.push((0..length).map(|at| (id(length + at * 7), id(at / 5), id(at))));
    }
    batch
}

fn with_each_method(
    schema: &Schema,
    source: &dyn WeightSource,
    threads: usize,
) -> Vec<NativeModel> {
    let load = |method| NativeModel::load_for(method, schema, source, Some(threads)).unwrap();
    Method::available()
        .chain(Method::available_int8())
        .chain(Method::available_bf16())
        .map(load)
        .collect()
}

/// Requires each f32 output to be within `tolerance` of the reference, relative to its largest value.
fn check(
    schema: &Schema,
    source: &dyn WeightSource,
    batch: &TokenBatch,
    forward: &(impl Forward + std::fmt::Debug),
    tolerance: f64,
) {
    check_methods(Method::available(), schema, source, batch, forward, tolerance);
}

fn check_methods(
    methods: impl Iterator<Item = Method>,
    schema: &Schema,
    source: &dyn WeightSource,
    batch: &TokenBatch,
    forward: &(impl Forward + std::fmt::Debug),
    tolerance: f64,
) {
    let expected = forward.forward(&mut Reference { batch, source });
    for method in methods {
        let model = NativeModel::load_for(method, schema, source, Some(2)).unwrap();
        let outputs = model.run(batch, forward);
        assert_eq!(outputs.len(), expected.len());
        for (index, (output, rows)) in outputs.iter().zip(&expected).enumerate() {
            let expected = rows.concat();
            assert_eq!((output.width, output.values.len()), (rows[0].len(), expected.len()));
            let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
            for (at, (&found, expected)) in output.values.iter().zip(expected).enumerate() {
                assert!(
                    (f64::from(found) - expected).abs() <= tolerance * largest,
                    "{model:?}: value {at} of output {index} is {found}, not {expected}\n{forward:?}"
                );
            }
        }
    }
}

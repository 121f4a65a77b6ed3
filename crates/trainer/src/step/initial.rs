//! The weights that training starts from.

use diptych_artifact::WeightSource;
use diptych_ops::{Role, Variable};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Assembly;

/// BERT's standard deviation for new weights.
const DEVIATION: f64 = 0.02;

/// A backbone's saved weights, joined with those of its heads.
pub struct StartingWeights<'a> {
    backbone: &'a dyn WeightSource,
    /// Each variable of a head, with its saved name and where it is saved.
    heads: Vec<(Variable, String, Option<&'a dyn WeightSource>)>,
    seed: u64,
}

impl<'a> StartingWeights<'a> {
    /// Each head has its saved weights in `heads`, or else new ones drawn from `seed`.
    pub fn new(
        assembly: &Assembly,
        backbone: &'a dyn WeightSource,
        heads: &[Option<&'a dyn WeightSource>],
        seed: u64,
    ) -> Self {
        let variables = heads.iter().enumerate().flat_map(|(head, &saved)| {
            assembly.head_variables(head).map(move |(variable, name)| (variable, name, saved))
        });
        Self { backbone, heads: variables.collect(), seed }
    }
}

impl WeightSource for StartingWeights<'_> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        match self.heads.iter().enumerate().find(|(_, (variable, ..))| variable.name == name) {
            None => self.backbone.read(name, shape),
            Some((_, (_, saved_name, Some(saved)))) => saved.read(saved_name, shape),
            Some((index, (variable, _, None))) => {
                Ok(fresh_values(variable, self.seed, index as u64))
            }
        }
    }
}

/// Kernels and tables are normal, cut at two deviations; biases are 0 and scales 1.
pub(crate) fn fresh_values(variable: &Variable, seed: u64, stream: u64) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream);
    let value = || match variable.role {
        Role::Bias => 0.0,
        Role::Scale => 1.0,
        _ => (DEVIATION * truncated_normal(&mut random)) as f32,
    };
    std::iter::repeat_with(value).take(variable.shape.iter().product()).collect()
}

/// Rejection sampling: a uniform draw from ±2 is kept in proportion to the normal density.
fn truncated_normal(random: &mut ChaCha8Rng) -> f64 {
    loop {
        let x: f64 = random.random_range(-2.0..2.0);
        if random.random::<f64>() < (-0.5 * x * x).exp() {
            return x;
        }
    }
}

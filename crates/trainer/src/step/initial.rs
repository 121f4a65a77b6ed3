//! Starting values for a new head.

use diptych_artifact::WeightSource;
use diptych_ops::{Role, Variable};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Task;

/// BERT's standard deviation for new weights.
const DEVIATION: f64 = 0.02;

/// A backbone's saved weights, with seeded new ones for the task's head.
pub struct FreshWeights<'a> {
    backbone: &'a dyn WeightSource,
    head: Vec<Variable>,
    seed: u64,
}

impl<'a> FreshWeights<'a> {
    /// The head's kernels are normal, cut at two deviations; its biases are 0 and its scales 1.
    pub fn new(task: &Task, backbone: &'a dyn WeightSource, seed: u64) -> Self {
        let head = task.schema.layers()[task.backbone_layers..]
            .iter()
            .flat_map(|layer| layer.variables())
            .collect();
        Self { backbone, head, seed }
    }
}

impl WeightSource for FreshWeights<'_> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let Some(index) =
            self.head.iter().position(|variable| variable.name == name && variable.shape == shape)
        else {
            return self.backbone.read(name, shape);
        };
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(index as u64);
        let value = || match self.head[index].role {
            Role::Bias => 0.0,
            Role::Scale => 1.0,
            _ => (DEVIATION * truncated_normal(&mut random)) as f32,
        };
        Ok(std::iter::repeat_with(value).take(shape.iter().product()).collect())
    }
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

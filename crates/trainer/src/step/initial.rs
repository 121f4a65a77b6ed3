//! The weights that training starts from.

use diptych_artifact::WeightSource;
use diptych_ops::{Role, Variable};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Task;

/// BERT's standard deviation for new weights.
const DEVIATION: f64 = 0.02;

/// A backbone's saved weights, joined with those of the task's head.
pub struct StartingWeights<'a> {
    backbone: &'a dyn WeightSource,
    head: Vec<Variable>,
    origin: HeadOrigin<'a>,
}

enum HeadOrigin<'a> {
    Saved(&'a dyn WeightSource),
    Seed(u64),
}

impl<'a> StartingWeights<'a> {
    /// With a head that was trained before.
    pub fn saved(task: &Task, backbone: &'a dyn WeightSource, head: &'a dyn WeightSource) -> Self {
        Self { backbone, head: task.head_variables(), origin: HeadOrigin::Saved(head) }
    }

    /// With a new head: kernels are normal, cut at two deviations; biases are 0 and scales 1.
    pub fn fresh(task: &Task, backbone: &'a dyn WeightSource, seed: u64) -> Self {
        Self { backbone, head: task.head_variables(), origin: HeadOrigin::Seed(seed) }
    }
}

impl WeightSource for StartingWeights<'_> {
    fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, diptych_artifact::Error> {
        let Some(index) = self.head.iter().position(|variable| variable.name == name) else {
            return self.backbone.read(name, shape);
        };
        let seed = match self.origin {
            HeadOrigin::Saved(head) => return head.read(name, shape),
            HeadOrigin::Seed(seed) => seed,
        };
        let mut random = ChaCha8Rng::seed_from_u64(seed);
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

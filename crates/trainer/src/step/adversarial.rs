//! Adversarial training on the word table (Miyato et al. 2017; Madry et al. 2018).

use diptych_graph::Tensor;

use crate::{Error, Perturbation, TrainingOptions};

/// Extra passes with the word embeddings perturbed to raise the loss. The last one's gradient is added.
///
/// This is projected gradient descent: each move is projected back into a ball around the true table.
/// The fast gradient method is its one move to the ball's edge.
#[derive(Clone, Copy)]
pub(crate) struct Adversarial {
    /// The ball's Euclidean radius, over the whole table.
    radius: f64,
    /// The length of each move.
    step: f64,
    /// The number of moves.
    pub rounds: usize,
}

impl Adversarial {
    pub fn of(options: &TrainingOptions) -> Option<Self> {
        let (step, rounds) = match options.adversarial? {
            Perturbation::Fgm => (options.adversarial_radius, 1),
            Perturbation::Pgd => (options.pgd_step, options.pgd_rounds),
        };
        // The device computes in f32, where a tiny length is 0.
        let [radius, step] = [options.adversarial_radius, step].map(|x| f64::from(x as f32));
        Some(Self { radius, step, rounds })
    }

    /// The table's offset after one more move along `gradient`.
    pub fn next_offset<'g>(self, offset: Option<Tensor<'g>>, gradient: Tensor<'g>) -> Tensor<'g> {
        let Self { radius, step, .. } = self;
        let length = |x: Tensor<'g>| (x * x).sum_all().sqrt();
        // A gradient of zero then makes no move.
        let movement = gradient
            * (step / length(gradient).maximum(gradient.constant(f32::MIN_POSITIVE.sqrt().into())));
        let moved = offset.map_or(movement, |offset| offset + movement);
        (moved * (radius / length(moved).maximum(moved.constant(radius)))).stop_gradient()
    }

    pub fn check(self) -> Result<(), Error> {
        let Self { radius, step, rounds } = self;
        for (name, length) in [("the adversarial radius", radius), ("the adversarial step", step)] {
            Error::unless(length > 0.0 && length.is_finite(), name, length, "a number above 0")?;
        }
        Error::unless(rounds > 0, "the number of adversarial rounds", 0, "1 or more")
    }
}

//! Adversarial training on the word table (Miyato et al. 2017; Madry et al. 2018).

use diptych_graph::Tensor;

use crate::Error;

/// Extra passes with the word embeddings perturbed to raise the loss. The last one's gradient is added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adversarial {
    /// No extra pass.
    Off,
    /// The fast gradient method: one move along the gradient.
    Fgm {
        /// The move's Euclidean length, over the whole table.
        radius: f32,
    },
    /// Projected gradient descent: several moves, each projected back into a ball around the true table.
    Pgd {
        /// The ball's radius.
        radius: f32,
        /// The length of each move.
        step: f32,
        /// The number of moves.
        rounds: usize,
    },
}

impl Adversarial {
    pub(super) fn rounds(self) -> usize {
        match self {
            Self::Off => 0,
            Self::Fgm { .. } => 1,
            Self::Pgd { rounds, .. } => rounds,
        }
    }

    /// The table's offset after one more move along `gradient`.
    pub(super) fn next_offset<'g>(
        self,
        offset: Option<Tensor<'g>>,
        gradient: Tensor<'g>,
    ) -> Tensor<'g> {
        let (radius, step) = self.lengths();
        let length = |x: Tensor<'g>| (x * x).sum_all().sqrt();
        // A gradient of zero then makes no move.
        let movement = gradient
            * (step / length(gradient).maximum(gradient.constant(f32::MIN_POSITIVE.sqrt().into())));
        let moved = offset.map_or(movement, |offset| offset + movement);
        (moved * (radius / length(moved).maximum(moved.constant(radius)))).stop_gradient()
    }

    pub(super) fn check(self) -> Result<(), Error> {
        if self == Self::Off {
            return Ok(());
        }
        let (radius, step) = self.lengths();
        for (name, length) in [("the adversarial radius", radius), ("the adversarial step", step)] {
            Error::unless(length > 0.0 && length.is_finite(), name, length, "a number above 0")?;
        }
        Error::unless(self.rounds() > 0, "the number of adversarial rounds", 0, "1 or more")
    }

    fn lengths(self) -> (f64, f64) {
        match self {
            Self::Off => (0.0, 0.0),
            Self::Fgm { radius } => (radius.into(), radius.into()),
            Self::Pgd { radius, step, .. } => (radius.into(), step.into()),
        }
    }
}

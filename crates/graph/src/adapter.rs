//! Low-rank adaptation of a dense layer (LoRA; Hu et al. 2021).
//!
//! T = rows of the input, I = the layer's inputs, O = its outputs, R = the ranks of all its shares together.

use diptych_ops::Variable;

use crate::{DType, Tensor, TensorType};

/// What is added to a frozen dense layer's output: `scale`·B·A·dropout(x).
#[derive(Clone, Debug)]
pub struct Adapter {
    /// For each equal share of the layer's outputs, its A `[r, I]` and B `[share, r]` if it is adapted. One must be.
    pub shares: Vec<Option<[Variable; 2]>>,
    /// alpha / r.
    pub scale: f64,
    /// The dropout rate on A's input.
    pub dropout: f32,
}

impl Adapter {
    /// One pair of matrices for all the shares, `[R, I]` and `[O, R]`, so that the update takes only two products. The
    /// second is scaled, and has each B on its diagonal.
    pub(crate) fn factors<'g>(&self, weight: impl Fn(&Variable) -> Tensor<'g>) -> [Tensor<'g>; 2] {
        let adapted = Vec::from_iter(self.shares.iter().flatten());
        let down = Tensor::concat(&Vec::from_iter(adapted.iter().map(|[a, _]| weight(a))), 0);
        let zeros =
            down.graph().filled(&TensorType::new(DType::F32, adapted[0][1].shape.clone()), 0.0);
        let row = |share: &Option<[Variable; 2]>| {
            let block = |&pair: &&[Variable; 2]| match share {
                Some(own) if own == pair => weight(&pair[1]) * self.scale,
                _ => zeros,
            };
            Tensor::concat(&Vec::from_iter(adapted.iter().map(block)), 1)
        };
        [down, Tensor::concat(&Vec::from_iter(self.shares.iter().map(row)), 0)]
    }
}

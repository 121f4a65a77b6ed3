//! Rotary positions.
//!
//! T = tokens, A = heads, D = a head's width.

use diptych_ops::Rotary;

use crate::graph::Function;
use crate::{DType, Tensor};

/// The angle by which each token turns each pair of a head's values. Both tensors are `[T, 1, D/2]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Angles<'g> {
    pub cos: Tensor<'g>,
    pub sin: Tensor<'g>,
}

impl<'g> Angles<'g> {
    pub fn new(rotary: Rotary, head_width: usize, positions: Tensor<'g>) -> Self {
        let frequencies = rotary.frequencies(head_width).into_iter().map(f64::from);
        let angles = positions.to_f32().insert_axis(1).insert_axis(2)
            * positions.graph().vector(DType::F32, frequencies);
        Self { cos: angles.cos(), sin: angles.sin() }
    }

    /// Turns the queries and the keys of `qkv`, which is `[T, 3A, D]`.
    pub fn turn(self, qkv: Tensor<'g>) -> Tensor<'g> {
        let Self { cos, sin } = self;
        let turned = map_pairs(qkv, |x, y| [x * cos - y * sin, y * cos + x * sin]);
        qkv.composite(turned, Function::Rotation { cos: cos.id(), sin: sin.id() })
    }

    /// The inverse of [`Self::turn`], which is also its gradient.
    pub fn turn_back(self, qkv: Tensor<'g>) -> Tensor<'g> {
        let Self { cos, sin } = self;
        map_pairs(qkv, |x, y| [x * cos + y * sin, y * cos - x * sin])
    }
}

/// `qkv` with `function` of the two halves of each query and each key, computed in f32.
fn map_pairs<'g>(
    qkv: Tensor<'g>,
    function: impl Fn(Tensor<'g>, Tensor<'g>) -> [Tensor<'g>; 2],
) -> Tensor<'g> {
    let heads = qkv.shape()[1] / 3;
    let [x, y] = qkv.slice(1, 0..2 * heads).halves();
    let turned = Tensor::concat(&function(x, y).map(|half| half.convert(qkv.dtype())), 2);
    Tensor::concat(&[turned, qkv.slice(1, 2 * heads..3 * heads)], 1)
}

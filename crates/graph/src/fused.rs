//! The coarse nodes of a program, which an engine may run as one kernel each.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.

use diptych_ops::Activation;

use crate::TensorType;

/// An operation that stays whole in a program until an engine runs it or expands it into primitives.
///
/// A kernel must compute what the expansion does, with the same dropout masks, so that a job resumes
/// on any engine. A mask is a hash of each element's index, and index arithmetic wraps in u32.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fused {
    /// `dropout(softmax(scale × Q Kᵀ + bias)) V`, in which a query sees only its own sequence's keys.
    ///
    /// The result is `[R, L, A, D]`, in the element type of the first operand. The operands are:
    ///
    /// 1. Q, K and V as one tensor `[R, L, 3, A, D]`, in f32 or bf16.
    /// 2. The i32 `[R, L]` that numbers each token's sequence. A sequence's tokens are neighbours.
    /// 3. With a bias, its f32 values by offset, `[A, 2P − 1]`, where no sequence is longer than P.
    ///    Query i and key j take element `j − i + P − 1`.
    /// 4. With dropout, the u32 `diagonal` `[R, L]` and the two words of the random key. The mask's
    ///    index for query i, head a and key j is `diagonal[i] + a × head_stride + (j − i)`.
    Attention {
        /// The factor on each product of a query and a key.
        scale: f64,
        /// The greatest distance at which a query sees a key.
        window: Option<usize>,
        /// Whether a bias is among the operands.
        has_bias: bool,
        /// The dropout of the probabilities.
        dropout: Option<Dropout>,
        /// How far the mask's index moves from one head to the next.
        head_stride: u32,
    },
    /// Layer normalization along the last axis. The operands are x, the scale and, optionally, the shift.
    LayerNorm {
        /// What is added to the variance.
        epsilon: f32,
        /// Whether the variance may be `E[x²] − E[x]²`, which reads x once but loses digits.
        one_pass: bool,
    },
    /// Dropout. The operands are x `[N, W]`, the u32 `numbers` `[N]` and the two words of the random key.
    ///
    /// The mask's index for a column of row n is `numbers[n] × W + column`.
    Dropout(Dropout),
    /// An activation function other than the identity, of each element of one f32 operand.
    Activation(Activation),
}

impl Fused {
    /// The type of the result, given that of the first operand.
    pub(crate) fn result_type(self, mut first: TensorType) -> TensorType {
        if let Self::Attention { .. } = self {
            assert!(matches!(first.shape[..], [_, _, 3, _, _]), "attention over {first}");
            first.shape.remove(2);
        }
        first
    }
}

/// One dropout mask of a pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    /// The share of the elements that are zeroed.
    pub rate: f32,
    /// What is mixed into the words of the random key, to make this mask differ from the pass's others.
    pub salts: [u32; 2],
}

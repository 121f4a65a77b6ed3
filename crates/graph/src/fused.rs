//! The coarse nodes of a program, which an engine may run as one kernel each.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.

/// An operation that stays whole in a program until an engine runs it or expands it into primitives.
///
/// Its result has the type of its first operand. A kernel must compute what the expansion does, with
/// the same dropout masks, so that a job resumes on any engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fused {
    /// `dropout(softmax(scale × Q Kᵀ + bias)) V`, in which a query sees only its own sequence's keys.
    ///
    /// The operands are Q, K and V, each `[R, L, A, D]`; the i32 `[R, L]` that numbers each token's
    /// sequence; the f32 bias `[A, L, L]`, if any; and the two words of the random key, if there is
    /// dropout. That dropout's mask is over `[R, A, L, L]`.
    Attention {
        /// The factor on each product of a query and a key.
        scale: f64,
        /// The greatest distance at which a query sees a key.
        window: Option<usize>,
        /// Whether a bias is among the operands.
        has_bias: bool,
        /// The dropout of the probabilities.
        dropout: Option<Dropout>,
    },
    /// Layer normalization along the last axis. The operands are x, the scale and, optionally, the shift.
    LayerNorm {
        /// What is added to the variance.
        epsilon: f32,
        /// Whether the variance may be `E[x²] − E[x]²`, which reads x once but loses digits.
        one_pass: bool,
    },
    /// Dropout. The operands are x and the two words of the random key.
    Dropout(Dropout),
}

/// One dropout mask of a pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    /// The share of the elements that are zeroed.
    pub rate: f32,
    /// What is mixed into the words of the random key, to make this mask differ from the pass's others.
    pub salts: [u32; 2],
}

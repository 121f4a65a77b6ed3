//! The activations and poolings that a config can name.

use serde::{Deserialize, Serialize};

/// An elementwise function after a dense layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// No function.
    Identity,
    /// `x/2 (1 + erf(x/√2))`, which Hugging Face calls `gelu`.
    GeluErf,
    /// The tanh approximation, which TensorFlow calls `gelu`.
    GeluTanh,
    /// `max(x, 0)`.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
}

/// How a sequence's token vectors become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pooling {
    /// The first token's vector.
    First,
    /// The mean over tokens.
    Mean,
    /// The sum over tokens, divided by the square root of their number.
    MeanSqrtLength,
    /// The elementwise maximum over tokens.
    Max,
}

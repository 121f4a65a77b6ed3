//! The activations, poolings and gates that a config can name.

use serde::{Deserialize, Serialize};

/// Declares a `#[non_exhaustive]` enum for users, and an exhaustive twin for Diptych's own crates.
///
/// Matching on the public enum from another crate needs a wildcard arm, which would hide a new
/// variant. The engines match on the twin, so the compiler names each place that must handle one.
#[macro_export]
macro_rules! non_exhaustive_enum {
    (
        $(#[$attribute:meta])*
        $public:ident, $known:ident {
            $($(#[doc = $doc:literal])+ $variant:ident $(($field:ident: $type:ty))?,)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $public {
            $($(#[doc = $doc])+ $variant $(($type))?,)+
        }

        #[doc = concat!("[`", stringify!($public), "`] as an exhaustive enum. The facade does not export it.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $known {
            $($(#[doc = $doc])+ $variant $(($type))?,)+
        }

        impl $known {
            /// The variant of the same name.
            #[inline(always)]
            pub fn of(value: $public) -> Self {
                match value {
                    $($public::$variant $(($field))? => Self::$variant $(($field))?,)+
                }
            }
        }
    };
}

non_exhaustive_enum! {
    /// An elementwise function after a dense layer.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    Activation, KnownActivation {
        /// No function.
        Identity,
        /// `x/2 (1 + erf(x/√2))`, which Hugging Face calls `gelu`.
        GeluErf,
        /// The tanh approximation of GELU, which TensorFlow calls `gelu`.
        GeluTanh,
        /// `max(x, 0)`.
        Relu,
        /// The hyperbolic tangent.
        Tanh,
        /// `x / (1 + e⁻ˣ)`, also called swish.
        Silu,
    }
}

non_exhaustive_enum! {
    /// How a sequence's token vectors become one vector.
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    Pooling, KnownPooling {
        /// The first token's vector.
        First,
        /// The mean over tokens.
        Mean,
        /// The sum over tokens, divided by the square root of their number.
        MeanSqrtLength,
        /// The elementwise maximum over tokens.
        Max,
        /// The mean in which the token at index i of the sequence has the weight i + 1.
        WeightedMean,
        /// The last token's vector.
        Last,
    }
}

/// Which half of each row a gated linear unit passes through the activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// The first half, as in ModernBERT.
    First,
    /// The second half, as in GTE.
    Second,
}

impl Gate {
    /// The gate and then the other half, given the halves of a row in order.
    pub fn split<T>(self, [first, second]: [T; 2]) -> [T; 2] {
        match self {
            Self::First => [first, second],
            Self::Second => [second, first],
        }
    }
}

//! The options of attention, and the arithmetic on them that every engine shares.

use crate::{DisentangledPositions, Table};

/// How [`Ops::attention`](crate::Ops::attention) scores each key for each query.
///
/// For the query at index i of a sequence and the key at index j, the score is
/// `scale × rotate(query) · rotate(key) + bias(j − i)`. [`DisentangledPositions`] add two more products
/// before the scaling.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttentionSpec {
    /// The number of heads.
    pub heads: usize,
    /// The dropout rate of the attention probabilities.
    pub dropout: f32,
    /// The factor on each product of a query and a key. The default is 1/√(a head's width).
    pub scale: Option<f32>,
    /// The rotary position embedding of queries and keys.
    pub rotary: Option<Rotary>,
    /// The greatest distance `|j − i|` at which a query sees a key. The default is no limit.
    pub window: Option<usize>,
    /// The learned bias by relative position.
    pub relative_bias: Option<RelativeBias>,
    /// The embeddings of relative positions that queries and keys also attend to.
    pub disentangled: Option<DisentangledPositions>,
}

impl AttentionSpec {
    /// BERT's attention with this many heads, and no dropout.
    pub fn new(heads: usize) -> Self {
        Self {
            heads,
            dropout: 0.0,
            scale: None,
            rotary: None,
            window: None,
            relative_bias: None,
            disentangled: None,
        }
    }

    /// Drops this share of the attention probabilities in training.
    #[must_use]
    pub fn dropout(self, rate: f32) -> Self {
        Self { dropout: rate, ..self }
    }

    /// Multiplies each product of a query and a key by `scale`, which must be above 0.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Rotates queries and keys by their positions.
    #[must_use]
    pub fn rotary(self, rotary: Rotary) -> Self {
        Self { rotary: Some(rotary), ..self }
    }

    /// Lets each token see only itself and `radius` tokens on each side.
    #[must_use]
    pub fn window(self, radius: usize) -> Self {
        Self { window: Some(radius), ..self }
    }

    /// Adds a learned bias to the scaled scores.
    #[must_use]
    pub fn relative_bias(self, bias: RelativeBias) -> Self {
        Self { relative_bias: Some(bias), ..self }
    }

    /// Adds the products of queries and keys with embeddings of their relative positions, before the scaling.
    #[must_use]
    pub fn disentangled(self, positions: DisentangledPositions) -> Self {
        Self { disentangled: Some(positions), ..self }
    }
}

/// A rotary position embedding (Su et al. 2021), in the layout of GPT-NeoX and ModernBERT.
///
/// In a head of width d, the values m and m + d/2 form a pair. At position p, that pair turns by
/// the angle `p × base^(−2m/d) / scaling`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rotary {
    /// The base of the frequencies, which Hugging Face calls `rope_theta`.
    pub base: f32,
    /// What every frequency is divided by.
    pub scaling: f32,
}

impl Rotary {
    /// Unscaled frequencies of this base. The usual one is 10,000.
    pub fn new(base: f32) -> Self {
        Self { base, scaling: 1.0 }
    }

    /// Divides every frequency by `factor`, which stretches the positions to longer inputs.
    #[must_use]
    pub fn scaling(self, factor: f32) -> Self {
        Self { scaling: factor, ..self }
    }

    /// Each pair's angle at position 1, in f32 as transformers computes it.
    pub fn frequencies(self, head_width: usize) -> Vec<f32> {
        let exponents = (0..head_width / 2).map(|pair| (2 * pair) as f32 / head_width as f32);
        exponents.map(|exponent| self.base.powf(exponent).recip() / self.scaling).collect()
    }
}

/// A learned bias for each head and each bucket of relative positions, as in T5 and MPNet.
///
/// The first half of the buckets is for keys up to the query, and the second for keys after it.
/// In each half, the nearest distances have a bucket each, and the others share buckets that
/// widen logarithmically up to `max_distance`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RelativeBias {
    /// The biases: `[buckets, heads]`.
    pub table: Table,
    /// The distance from which on all keys on one side share a bucket.
    pub max_distance: usize,
}

impl RelativeBias {
    /// The biases in `table`. MPNet and T5 have 32 buckets and a `max_distance` of 128.
    pub fn new(table: &Table, max_distance: usize) -> Self {
        Self { table: table.clone(), max_distance }
    }

    /// The table's row for a key that is `offset` tokens after the query, or before it if negative.
    pub fn bucket(&self, offset: isize) -> usize {
        let (per_side, distance) = (self.table.rows / 2, offset.unsigned_abs());
        let (first, exact) = (if offset > 0 { per_side } else { 0 }, per_side / 2);
        if distance < exact {
            return first + distance;
        }
        let log_ratio = |distance: usize| (distance as f64 / exact as f64).ln();
        let steps = log_ratio(distance) / log_ratio(self.max_distance) * (per_side - exact) as f64;
        // A distance that is exactly on a bucket's edge must not be rounded into the one before.
        first + (exact + (steps + 1e-9) as usize).min(per_side - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    #[test]
    fn buckets_begin_where_mpnets_do() {
        let bias = RelativeBias::new(&Schema::default().table("bias", 32, 12), 128);
        let starts = (1..600).filter(|&n| bias.bucket(-n) != bias.bucket(1 - n));
        assert_eq!(Vec::from_iter(starts), [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]);
        assert_eq!([0, -91, 1, 599].map(|offset| bias.bucket(offset)), [0, 15, 17, 31]);
    }
}

//! DeBERTa's disentangled attention (He et al. 2021, section 3.1).

use crate::{Dense, Norm, Table};

/// Embeddings of relative positions, which attention projects to keys `Kr` and queries `Qr` of their own.
///
/// With `t = row(j − i)`, the product of query i and key j becomes `Q[i]·K[j] + Q[i]·Kr[t] + K[j]·Qr[t]` in each head.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DisentangledPositions {
    /// The embeddings: an even number of rows, each as wide as the projections' input.
    pub table: Table,
    /// The layer norm of the embeddings.
    pub norm: Option<Norm>,
    /// The dropout rate of the normalized embeddings.
    pub dropout: f32,
    /// What gives `Kr`, for the content-to-position term.
    pub keys: Option<PositionProjection>,
    /// What gives `Qr`, for the position-to-content term.
    pub queries: Option<PositionProjection>,
    /// The distance that logarithmic buckets reach. Without it, each distance has a row until the table ends.
    pub max_distance: Option<usize>,
}

impl DisentangledPositions {
    /// The embeddings in `table`, so far with neither term.
    pub fn new(table: &Table) -> Self {
        Self {
            table: table.clone(),
            norm: None,
            dropout: 0.0,
            keys: None,
            queries: None,
            max_distance: None,
        }
    }

    /// Normalizes the embeddings before they are projected.
    #[must_use]
    pub fn norm(self, norm: &Norm) -> Self {
        Self { norm: Some(norm.clone()), ..self }
    }

    /// Drops this share of the embeddings' values in training.
    #[must_use]
    pub fn dropout(self, rate: f32) -> Self {
        Self { dropout: rate, ..self }
    }

    /// Adds the content-to-position term, with `Kr` from this projection.
    #[must_use]
    pub fn keys(self, projection: PositionProjection) -> Self {
        Self { keys: Some(projection), ..self }
    }

    /// Adds the position-to-content term, with `Qr` from this projection.
    #[must_use]
    pub fn queries(self, projection: PositionProjection) -> Self {
        Self { queries: Some(projection), ..self }
    }

    /// Lets distances beyond a quarter of the table's rows share buckets, which widen logarithmically up to `distance`.
    #[must_use]
    pub fn max_distance(self, distance: usize) -> Self {
        Self { max_distance: Some(distance), ..self }
    }

    /// The table's row for a key that is `offset` tokens after the query, or before it if negative.
    ///
    /// The row never rises as the offset does.
    #[doc(hidden)]
    pub fn row(&self, offset: isize) -> usize {
        let (span, distance) = (self.table.rows / 2, offset.unsigned_abs());
        let exact = span / 2;
        let bucket = match self.max_distance {
            Some(max_distance) if distance > exact => {
                // In f32, because transformers' rounding decides the distances on a bucket's edge.
                let log_ratio = |distance: usize| (distance as f32 / exact as f32).ln();
                let steps = log_ratio(distance) / log_ratio(max_distance - 1) * (exact - 1) as f32;
                exact.saturating_add(steps.ceil() as usize)
            }
            _ => distance,
        };
        if offset > 0 { span.saturating_sub(bucket) } else { span + bucket.min(span - 1) }
    }
}

/// As many of a dense layer's outputs as attention is wide, with their biases.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PositionProjection {
    /// The layer.
    pub dense: Dense,
    /// The index of the first of the outputs.
    pub first_output: usize,
}

impl PositionProjection {
    /// The outputs of `dense` from `first_output` on. In a joint layer of width 3H, the key projection begins at H.
    pub fn new(dense: &Dense, first_output: usize) -> Self {
        Self { dense: dense.clone(), first_output }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    #[test]
    fn rows_are_those_of_deberta_v3() {
        let plain = DisentangledPositions::new(&Schema::default().table("positions", 512, 8));
        assert_eq!(
            [-300, -255, 0, 255, 300].map(|offset| plain.row(offset)),
            [511, 511, 256, 1, 0]
        );
        let bucketed = plain.max_distance(512);
        let distances = [128, 129, 200, 256, 300, 511, 512];
        let buckets = distances.map(|distance| 256 - bucketed.row(distance));
        assert_eq!(buckets, [128, 129, 169, 192, 207, 255, 256]);
        let buckets = distances.map(|distance| bucketed.row(-distance) - 256);
        assert_eq!(buckets, [128, 129, 169, 192, 207, 255, 255]);
    }
}

//! Attention within a narrow window, as one batch of small rectangles along the diagonal.
//!
//! R = rows, L = tokens in a row, G = rectangles in a row, A = heads, D = a head's width.

use super::rectangle::Rectangle;
use crate::Tensor;

/// Fewer queries in a rectangle would make its products inefficient.
const FEWEST_QUERIES: usize = 32;

/// The sequence of the tokens beyond a row's ends, which none of its own is in.
const NO_SEQUENCE: i32 = i32::MIN;

/// Rectangles of `queries` queries each, whose keys reach `radius` further on both sides.
#[derive(Clone, Copy)]
pub(super) struct Band {
    queries: usize,
    radius: usize,
}

impl Band {
    pub fn new(radius: usize) -> Self {
        Self { queries: radius.max(FEWEST_QUERIES), radius }
    }

    /// The keys in a rectangle.
    pub fn keys(self) -> usize {
        self.queries.saturating_add(self.radius.saturating_mul(2))
    }

    /// The contexts of a whole row's queries: `[R, A, L, D]`.
    pub fn attend(self, whole: Rectangle<'_>) -> Tensor<'_> {
        let [rows, heads, length, depth] = whole.query.shape()[..] else { unreachable!() };
        let numbers = |all, margin, filling| {
            let parts = self.cut(Tensor::reshape(all, &[rows, 1, length, 1]), margin, filling);
            parts.reshape(&[parts.shape()[0], parts.shape()[2]])
        };
        let rectangles = Rectangle {
            query: self.cut(whole.query, 0, 0.0),
            key: self.cut(whole.key, self.radius, 0.0),
            value: self.cut(whole.value, self.radius, 0.0),
            key_sequences: numbers(whole.key_sequences, self.radius, NO_SEQUENCE.into()),
            lead: self.radius,
            ..whole.map_query_numbers(|all| numbers(all, 0, 0.0))
        };
        let count = length.div_ceil(self.queries);
        let contexts = rectangles.attend().reshape(&[rows, count, heads, self.queries, depth]);
        let contexts = contexts.transpose(&[0, 2, 1, 3, 4]);
        contexts.reshape(&[rows, heads, count * self.queries, depth]).slice(2, 0..length)
    }

    /// From `[R, A, L, D]`, each rectangle's queries with `margin` more tokens on both sides:
    /// `[R × G, A, queries + 2 × margin, D]`. Beyond the row's ends they have the value `filling`.
    fn cut(self, tokens: Tensor<'_>, margin: usize, filling: f64) -> Tensor<'_> {
        let [rows, heads, length, depth] = tokens.shape()[..] else { unreachable!() };
        let (step, size) = (self.queries, self.queries + 2 * margin);
        let (count, further) = (length.div_ceil(step), (2 * margin).div_ceil(step));
        let padding = |count| tokens.constant(filling).broadcast_to(&[rows, heads, count, depth]);
        let after = (count + further) * step - margin - length;
        let steps = Tensor::concat(&[padding(margin), tokens, padding(after)], 2)
            .reshape(&[rows, heads, count + further, step, depth])
            .transpose(&[0, 2, 1, 3, 4]);
        let shifted =
            Vec::from_iter((0..=further).map(|first| steps.slice(1, first..first + count)));
        Tensor::concat(&shifted, 3).slice(3, 0..size).reshape(&[rows * count, heads, size, depth])
    }
}

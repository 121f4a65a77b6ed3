//! Attention, with each of its options.
//!
//! B = rows, L = their length, A = attention heads, D = a head's width, R = embeddings of relative positions.

use diptych_formats::saved_model::DataType;
use diptych_ops::{
    Activation, AttentionSpec, DisentangledPositions, Ops, PositionProjection, Rotary,
};

use super::{HIDDEN, Matrix, NodeOps};
use crate::saved_model::graph::Value;

impl<'n> NodeOps<'n, '_> {
    pub(super) fn attend(&mut self, qkv: &Matrix<'n>, spec: &AttentionSpec) -> Matrix<'n> {
        let width = qkv.width / 3;
        let depth = width / spec.heads;
        let shape = [
            self.batch,
            self.length,
            self.nodes.int(spec.heads as i32),
            self.nodes.int(depth as i32),
        ];
        let [query, key, value] =
            qkv.split().map(|part| part.reshape(&shape).transpose(&[0, 2, 1, 3])); // [B, A, L, D]
        let [query, key] = [query, key]
            .map(|heads| spec.rotary.map_or(heads, |rotary| self.rotate(heads, rotary, depth)));
        let scale = spec.scale.unwrap_or((depth as f32).sqrt().recip());
        let mut scores = products(query * scale, key); // [B, A, L, L]
        if let Some(positions) = &spec.disentangled {
            for term in self.position_terms(positions, [query, key], [spec.heads, depth]) {
                scores = scores + term * scale;
            }
        }
        if let Some(bias) = &spec.relative_bias {
            let buckets = self.by_offset(bias.max_distance, |offset| bias.bucket(offset));
            let biases = self.weight(&bias.table.weight()).gather(buckets, 0); // [L, L, A]
            scores = scores + biases.transpose(&[2, 0, 1]);
        }
        if let Some(radius) = spec.window.filter(|&radius| radius < self.max_length) {
            let is_near = self.offsets().map("Abs").is("LessEqual", radius as i32);
            scores = scores + is_near.select(0.0, HIDDEN);
        }
        let padding = ((self.presence - 1.0) * -HIDDEN).transpose(&[0, 2, 1]).insert_axis(1); // [B, 1, 1, L]
        let probabilities = (scores + padding).op("Softmax", &[]).output("softmax", key.dtype);
        let context = self
            .drop_out(probabilities, spec.dropout)
            .op("BatchMatMulV2", &[value])
            .output("output", key.dtype);
        Matrix::new(context.transpose(&[0, 2, 1, 3]).reshape(&[-1, width as i32]), width)
    }

    /// Turns `heads`, which is `[B, A, L, D]`, by each token's position.
    fn rotate(&self, heads: Value<'n>, rotary: Rotary, depth: usize) -> Value<'n> {
        let positions = self.positions().cast(DataType::Float).insert_axis(1).insert_axis(3);
        let angles = positions * self.nodes.floats(&rotary.frequencies(depth)); // [B, 1, L, D/2]
        let (cos, sin, half) = (angles.map("Cos"), angles.map("Sin"), depth as i32 / 2);
        let (x, y) = (heads.slice(3, 0, half), heads.slice(3, half, 2 * half));
        Value::concat(&[x * cos - y * sin, y * cos + x * sin], 3)
    }

    /// The unscaled content-to-position and position-to-content terms, as far as there are any: each `[B, A, L, L]`.
    fn position_terms(
        &mut self,
        positions: &DisentangledPositions,
        [query, key]: [Value<'n>; 2],
        [heads, depth]: [usize; 2],
    ) -> Vec<Value<'n>> {
        let table = &positions.table;
        let mut embeddings = Matrix::new(self.weight(&table.weight()), table.width);
        if let Some(norm) = &positions.norm {
            embeddings = self.pre_norm(&embeddings, norm);
        }
        let embeddings = self.dropout(&embeddings, positions.dropout);
        let is_beyond = |&distance: &usize| {
            [1, -1].map(|side| positions.row(side * distance as isize)) == [0, table.rows - 1]
        };
        let reach = (0..self.max_length).find(is_beyond).unwrap_or(self.max_length);
        let rows = self.by_offset(reach, |offset| positions.row(offset));

        // Each token meets all R embeddings once. Its `rows` then choose a product for each other token.
        let mut chosen = |tokens, projection: &PositionProjection, rows| {
            let projected = self.dense(&embeddings, &projection.dense, Activation::Identity);
            let projected = (projected.columns(projection.first_output, heads * depth))
                .reshape(&[table.rows, heads, depth].map(|size| size as i32));
            let all = products(tokens, projected.transpose(&[1, 0, 2])); // [B, A, L, R]
            all.transpose(&[2, 3, 0, 1]).gather(rows, 1) // [L, L, B, A]
        };
        let of_queries = (positions.keys.as_ref())
            .map(|keys| chosen(query, keys, rows).transpose(&[2, 3, 0, 1]));
        let of_keys = (positions.queries.as_ref())
            .map(|queries| chosen(key, queries, rows.transpose(&[1, 0])).transpose(&[2, 3, 1, 0]));
        of_queries.into_iter().chain(of_keys).collect()
    }

    /// How far each key lies after each query: `[L, L]`.
    fn offsets(&self) -> Value<'n> {
        let indices = self.length.range();
        indices.insert_axis(0) - indices.insert_axis(1)
    }

    /// A table's `row` for each of the offsets, which stays the same beyond the distance `reach`: `[L, L]`.
    fn by_offset(&self, reach: usize, row: impl Fn(isize) -> usize) -> Value<'n> {
        let reach = reach.min(self.max_length) as i32;
        let rows = Vec::from_iter((-reach..=reach).map(|offset| row(offset as isize) as i32));
        let indices = self.offsets().combine("Maximum", -reach).combine("Minimum", reach) + reach;
        self.nodes.ints(&rows).gather(indices, 0)
    }
}

/// The product of each vector on the last axis of `x` with each of `y`.
fn products<'n>(x: Value<'n>, y: Value<'n>) -> Value<'n> {
    x.op("BatchMatMulV2", &[y]).set("adj_y", true).output("output", x.dtype)
}

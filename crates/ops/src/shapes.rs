//! A pass that computes only shapes, to refuse a misdeclared model before any engine meets it.

use crate::{
    Activation, AttentionSpec, Dense, DisentangledPositions, Gate, KnownLookup, Lookup, Norm, Ops,
    Pooling, PositionProjection, RelativeBias, Sealed, Table,
};

/// What is known of a tensor without a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Whether it has a row for each token, rather than for each sequence.
    pub per_token: bool,
    /// The length of a row.
    pub width: usize,
}

/// Notes the first operation whose operands do not fit.
#[derive(Debug, Default)]
pub struct ShapeCheck {
    problem: Option<String>,
}

impl ShapeCheck {
    /// What was wrong with the pass.
    pub fn finish(self) -> Result<(), String> {
        self.problem.map_or(Ok(()), Err)
    }

    fn require(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        if !holds {
            self.problem.get_or_insert_with(problem);
        }
    }

    fn reads(&mut self, layer: &str, width: usize, x: Shape) {
        self.require(x.width == width && width > 0, || {
            format!("{layer} takes rows of {width} values, but is given rows of {}", x.width)
        });
    }

    fn drops(&mut self, rate: f32) {
        self.require((0.0..1.0).contains(&rate), || format!("a dropout rate is {rate}"));
    }

    fn is_positive(&mut self, setting: &str, value: f32) {
        self.require(value > 0.0 && value.is_finite(), || {
            format!("{setting} is {value}, but must be a number above 0")
        });
    }

    fn biases(&mut self, RelativeBias { table, max_distance }: &RelativeBias, heads: usize) {
        let Table { name, rows, width, .. } = table;
        self.require(*width == heads && *rows >= 4 && rows.is_multiple_of(2), || {
            format!(
                "{name} is [{rows}, {width}], but a relative bias needs an even number of at \
                 least 4 buckets as its rows, and a column for each of {heads} heads"
            )
        });
        self.require(*max_distance > rows / 4, || {
            format!(
                "the max_distance of {name} is {max_distance}, but must be above {}, a quarter \
                 of its buckets",
                rows / 4
            )
        });
    }

    fn disentangles(&mut self, positions: &DisentangledPositions, width: usize) {
        let DisentangledPositions { table, norm, dropout, keys, queries, max_distance } = positions;
        let (Table { name, rows, .. }, embeddings) =
            (table, Shape { per_token: true, width: table.width });
        self.drops(*dropout);
        let least = if max_distance.is_some() { 4 } else { 2 };
        self.require(*rows >= least && rows.is_multiple_of(2), || {
            format!("{name} has {rows} rows, but needs an even number of at least {least}")
        });
        if let Some(distance) = *max_distance {
            self.require(distance > rows / 4 + 1, || {
                format!(
                    "the max_distance of {name} is {distance}, but must be above {}",
                    rows / 4 + 1
                )
            });
        }
        if let Some(norm) = norm {
            self.reads(&norm.name, norm.width, embeddings);
        }
        self.require(keys.is_some() || queries.is_some(), || {
            format!("{name} is projected to neither keys nor queries")
        });
        for PositionProjection { dense, first_output } in keys.iter().chain(queries) {
            self.reads(&dense.name, dense.inputs, embeddings);
            self.require(dense.outputs.saturating_sub(*first_output) >= width, || {
                format!("{} has fewer than {width} outputs from {first_output} on", dense.name)
            });
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rows = if self.per_token { "tokens" } else { "sequences" };
        write!(formatter, "[{rows}, {}]", self.width)
    }
}

impl Sealed for ShapeCheck {}

impl Ops for ShapeCheck {
    type Tensor = Shape;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Shape {
        self.require(!tables.is_empty(), || "an embedding has no table".into());
        let sum =
            Shape { per_token: true, width: tables.first().map_or(0, |(table, _)| table.width) };
        for (table, lookup) in tables {
            self.reads(&table.name, table.width, sum);
            let row = match KnownLookup::of(*lookup) {
                KnownLookup::Word | KnownLookup::Position | KnownLookup::Type => 0,
                KnownLookup::Row(row) => row,
            };
            self.require(row < table.rows, || format!("{} has no row {row}", table.name));
        }
        sum
    }

    fn dense(&mut self, x: &Shape, dense: &Dense, _: Activation) -> Shape {
        self.reads(&dense.name, dense.inputs, *x);
        self.require(dense.outputs > 0, || format!("{} has no outputs", dense.name));
        Shape { width: dense.outputs, ..*x }
    }

    fn dense_add(&mut self, x: &Shape, dense: &Dense, dropout: f32, residual: &Shape) -> Shape {
        let update = self.dense(x, dense, Activation::Identity);
        self.drops(dropout);
        self.require(update == *residual, || {
            format!("{} and its residual differ in shape", dense.name)
        });
        update
    }

    fn pre_norm(&mut self, x: &Shape, norm: &Norm) -> Shape {
        self.reads(&norm.name, norm.width, *x);
        *x
    }

    fn add(&mut self, x: &Shape, y: &Shape) -> Shape {
        self.require(x == y, || format!("add needs tensors of one shape, not {x} and {y}"));
        *x
    }

    fn concat(&mut self, x: &Shape, y: &Shape) -> Shape {
        self.require(x.per_token == y.per_token, || {
            format!("concat needs tensors with the same rows, not {x} and {y}")
        });
        Shape { width: x.width + y.width, ..*x }
    }

    fn gated_multiply(&mut self, x: &Shape, _: Activation, _: Gate) -> Shape {
        self.require(x.width.is_multiple_of(2), || {
            format!("gated_multiply cannot cut rows of {} values into halves", x.width)
        });
        Shape { width: x.width / 2, ..*x }
    }

    fn attention(&mut self, qkv: &Shape, spec: &AttentionSpec) -> Shape {
        let AttentionSpec {
            heads,
            dropout,
            scale,
            rotary,
            window: _,
            ref relative_bias,
            ref disentangled,
        } = *spec;
        self.drops(dropout);
        self.require(qkv.per_token && heads > 0 && qkv.width.is_multiple_of(3 * heads), || {
            format!("attention needs a row for each token, which 3 × {heads} heads divide")
        });
        self.is_positive("the attention scale", scale.unwrap_or(1.0));
        if let Some(rotary) = rotary {
            let head_width = qkv.width / 3 / heads.max(1);
            self.require(head_width.is_multiple_of(2), || {
                format!("rotary positions need heads of an even width, not {head_width}")
            });
            self.is_positive("the rotary base", rotary.base);
            self.is_positive("the rotary scaling", rotary.scaling);
        }
        if let Some(bias) = relative_bias {
            self.biases(bias, heads);
        }
        if let Some(positions) = disentangled {
            self.disentangles(positions, qkv.width / 3);
        }
        Shape { width: qkv.width / 3, ..*qkv }
    }

    fn dropout(&mut self, x: &Shape, rate: f32) -> Shape {
        self.drops(rate);
        *x
    }

    fn pool_after(&mut self, x: &Shape, _: Pooling, _: usize) -> Shape {
        self.require(x.per_token, || "a tensor is pooled twice".into());
        Shape { per_token: false, ..*x }
    }

    fn l2_normalize(&mut self, x: Shape) -> Shape {
        x
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Rotary, Schema};

    fn tokens(width: usize) -> Shape {
        Shape { per_token: true, width }
    }

    fn problem(pass: impl FnOnce(&mut ShapeCheck) -> Shape) -> String {
        let mut check = ShapeCheck::default();
        pass(&mut check);
        check.finish().expect_err("the pass is refused")
    }

    #[test]
    fn operands_that_do_not_fit_are_named() {
        let pooled = Shape { per_token: false, width: 8 };
        assert!(problem(|ops| ops.add(&tokens(8), &pooled)).contains("8] and [sequences, 8]"));
        let gated = problem(|ops| ops.gated_multiply(&tokens(7), Activation::Silu, Gate::First));
        assert!(gated.contains("rows of 7 values"), "{gated}");
    }

    #[test]
    fn attention_options_that_cannot_work_are_named() {
        let bias = |buckets, heads, max_distance| {
            let table = Schema::default().table("bias", buckets, heads);
            AttentionSpec::new(2).relative_bias(RelativeBias::new(&table, max_distance))
        };
        let rotary = |heads, rotary| AttentionSpec::new(heads).rotary(rotary);
        for (spec, expected) in [
            (rotary(0, Rotary::new(1e4)), "3 × 0 heads"),
            (rotary(4, Rotary::new(1e4)), "an even width, not 3"),
            (rotary(2, Rotary::new(f32::NAN)), "the rotary base is NaN"),
            (rotary(2, Rotary::new(1e4).scaling(0.0)), "the rotary scaling is 0"),
            (AttentionSpec::new(2).scale(-1.0), "the attention scale is -1"),
            (bias(32, 3, 128), "bias is [32, 3]"),
            (bias(31, 2, 128), "bias is [31, 2]"),
            (bias(2, 2, 128), "bias is [2, 2]"),
            (bias(32, 2, 8), "must be above 8"),
        ] {
            let found = problem(|ops| ops.attention(&tokens(36), &spec));
            assert!(found.contains(expected), "{found}");
        }
    }
}

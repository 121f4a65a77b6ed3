//! A pass that computes only shapes, to refuse a misdeclared model before any engine meets it.

use crate::{Activation, Dense, Lookup, Norm, Ops, Pooling, Sealed, Table};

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
            let row = if let Lookup::Row(row) = *lookup { row } else { 0 };
            self.require(row < table.rows, || format!("{} has no row {row}", table.name));
        }
        sum
    }

    fn dense(&mut self, x: &Shape, dense: &Dense, _: Activation) -> Shape {
        self.reads(&dense.name, dense.inputs, *x);
        self.require(dense.outputs > 0, || format!("{} has no outputs", dense.name));
        Shape { width: dense.outputs, ..*x }
    }

    fn norm(&mut self, x: Shape, norm: &Norm) -> Shape {
        self.reads(&norm.name, norm.width, x);
        x
    }

    fn dense_add_norm(
        &mut self,
        x: &Shape,
        dense: &Dense,
        dropout: f32,
        residual: &Shape,
        norm: &Norm,
    ) -> Shape {
        let update = self.dense(x, dense, Activation::Identity);
        self.drops(dropout);
        self.require(update == *residual, || {
            format!("{} and its residual differ in shape", dense.name)
        });
        self.norm(update, norm)
    }

    fn self_attention(&mut self, qkv: &Shape, heads: usize, dropout: f32) -> Shape {
        self.drops(dropout);
        self.require(qkv.per_token && heads > 0 && qkv.width.is_multiple_of(3 * heads), || {
            format!("attention needs a row for each token, which 3 × {heads} heads divide")
        });
        Shape { width: qkv.width / 3, ..*qkv }
    }

    fn dropout(&mut self, x: &Shape, rate: f32) -> Shape {
        self.drops(rate);
        *x
    }

    fn pool(&mut self, x: &Shape, _: Pooling) -> Shape {
        self.require(x.per_token, || "a tensor is pooled twice".into());
        Shape { per_token: false, ..*x }
    }

    fn l2_normalize(&mut self, x: Shape) -> Shape {
        x
    }
}

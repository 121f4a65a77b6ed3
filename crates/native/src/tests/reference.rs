//! The operations straight from their definitions, in f64.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use diptych_artifact::WeightSource;
use diptych_ops::{
    Activation, Dense, Lookup, MIN_LENGTH, Norm, Ops, Pooling, Table, TokenBatch, Variable,
};

pub struct Reference<'a> {
    pub batch: &'a TokenBatch,
    pub source: &'a dyn WeightSource,
}

type Rows = Vec<Vec<f64>>;

impl Reference<'_> {
    fn read(&self, variable: Variable) -> Vec<f64> {
        let values = self.source.read(&variable.name, &variable.shape).unwrap();
        values.into_iter().map(f64::from).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f64], row: &[f64], weight: f64) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::GeluErf => x / 2.0 * (1.0 + libm::erf(x / SQRT_2)),
        Activation::GeluTanh => {
            x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Relu => x.max(0.0),
        Activation::Tanh => x.tanh(),
        _ => unreachable!("an unknown activation"),
    }
}

impl diptych_ops::Sealed for Reference<'_> {}

impl Ops for Reference<'_> {
    type Tensor = Rows;

    fn embed(&mut self, tables: &[(Table, Lookup)]) -> Rows {
        let width = tables[0].0.width;
        let mut rows = vec![vec![0.0; width]; self.batch.token_count()];
        for (table, lookup) in tables {
            let values = self.read(table.weight());
            for (token, row) in rows.iter_mut().enumerate() {
                let id = match *lookup {
                    Lookup::Word => self.batch.word_ids()[token] as usize,
                    Lookup::Position => self.batch.positions()[token] as usize,
                    Lookup::Type => self.batch.type_ids()[token] as usize,
                    Lookup::Row(id) => id,
                    _ => unreachable!("an unknown lookup"),
                };
                add(row, &values[id * width..], 1.0);
            }
        }
        rows
    }

    fn dense(&mut self, x: &Rows, dense: &Dense, activation: Activation) -> Rows {
        let (weight, bias) = (self.read(dense.weight()), self.read(dense.bias()));
        let units = || weight.chunks(dense.inputs).zip(&bias);
        x.iter()
            .map(|x| units().map(|(w, b)| activate(activation, dot(x, w) + b)).collect())
            .collect()
    }

    fn norm(&mut self, mut x: Rows, norm: &Norm) -> Rows {
        let (scale, shift) = (self.read(norm.weight()), self.read(norm.bias()));
        for row in &mut x {
            let mean = row.iter().sum::<f64>() / norm.width as f64;
            row.iter_mut().for_each(|value| *value -= mean);
            let deviation = (dot(row, row) / norm.width as f64 + f64::from(norm.epsilon)).sqrt();
            for (column, value) in row.iter_mut().enumerate() {
                *value = *value / deviation * scale[column] + shift[column];
            }
        }
        x
    }

    fn dense_add_norm(
        &mut self,
        x: &Rows,
        dense: &Dense,
        _: f32,
        residual: &Rows,
        norm: &Norm,
    ) -> Rows {
        let mut sum = self.dense(x, dense, Activation::Identity);
        sum.iter_mut().zip(residual).for_each(|(sum, row)| add(sum, row, 1.0));
        self.norm(sum, norm)
    }

    fn self_attention(&mut self, qkv: &Rows, heads: usize, _: f32) -> Rows {
        let size = qkv[0].len() / 3 / heads;
        let mut output = vec![Vec::new(); qkv.len()];
        for (tokens, head) in
            self.batch.sequences().flat_map(|s| (0..heads).map(move |h| (s.clone(), h)))
        {
            let part =
                |token: usize, part: usize| &qkv[token][(part * heads + head) * size..][..size];
            for query in tokens.clone() {
                let score = |key| dot(part(query, 0), part(key, 1)) / (size as f64).sqrt();
                let scores: Vec<f64> = tokens.clone().map(score).collect();
                let best = scores.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = scores.iter().map(|score| (score - best).exp()).sum();
                let mut context = vec![0.0; size];
                for (key, score) in tokens.clone().zip(scores) {
                    add(&mut context, part(key, 2), (score - best).exp() / total);
                }
                output[query].extend(context);
            }
        }
        output
    }

    fn dropout(&mut self, x: &Rows, _: f32) -> Rows {
        x.clone()
    }

    fn pool(&mut self, x: &Rows, pooling: Pooling) -> Rows {
        let reduce = |rows: &[Vec<f64>], column: usize| {
            let values = rows.iter().map(|row| row[column]);
            match pooling {
                Pooling::First => rows[0][column],
                Pooling::Mean => values.sum::<f64>() / rows.len() as f64,
                Pooling::MeanSqrtLength => values.sum::<f64>() / (rows.len() as f64).sqrt(),
                Pooling::Max => values.fold(f64::MIN, f64::max),
                _ => unreachable!("an unknown pooling"),
            }
        };
        let pool = |rows| (0..x[0].len()).map(|column| reduce(rows, column)).collect();
        self.batch.sequences().map(|tokens| pool(&x[tokens])).collect()
    }

    fn l2_normalize(&mut self, mut x: Rows) -> Rows {
        for row in &mut x {
            let length = dot(row, row).sqrt().max(MIN_LENGTH.into());
            row.iter_mut().for_each(|value| *value /= length);
        }
        x
    }
}

//! The operations straight from their definitions, in f64.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use diptych_artifact::WeightSource;
use diptych_ops::{
    Activation, AttentionSpec, Dense, DisentangledPositions, Gate, KnownActivation, KnownLookup,
    KnownPooling, Lookup, MIN_LENGTH, Norm, Ops, Pooling, Table, TokenBatch, Variable,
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

    fn read_bias(&self, bias: Option<Variable>, width: usize) -> Vec<f64> {
        bias.map_or(vec![0.0; width], |bias| self.read(bias))
    }

    fn rotate(&self, head: &[f64], token: usize, spec: &AttentionSpec) -> Vec<f64> {
        let (mut turned, half) = (head.to_vec(), head.len() / 2);
        let frequencies = spec.rotary.map_or(Vec::new(), |rotary| rotary.frequencies(head.len()));
        for (pair, frequency) in frequencies.into_iter().enumerate() {
            // Angles are defined in f32.
            let (sin, cos) = f64::from(self.batch.positions()[token] as f32 * frequency).sin_cos();
            turned[pair] = head[pair] * cos - head[pair + half] * sin;
            turned[pair + half] = head[pair + half] * cos + head[pair] * sin;
        }
        turned
    }

    /// Kr and Qr, as far as `positions` has them, each with a row for each relative position.
    fn project(&mut self, positions: &DisentangledPositions) -> [Option<Rows>; 2] {
        let table = self.read(positions.table.weight());
        let mut embeddings = Vec::from_iter(table.chunks(positions.table.width).map(Vec::from));
        if let Some(norm) = &positions.norm {
            embeddings = self.norm(embeddings, norm);
        }
        [&positions.keys, &positions.queries].map(|projection| {
            let projection = projection.as_ref()?;
            let rows = self.dense(&embeddings, &projection.dense, Activation::Identity);
            Some(rows.iter().map(|row| row[projection.first_output..].to_vec()).collect())
        })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sum: &mut [f64], row: &[f64], weight: f64) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
}

pub(super) fn activate(activation: Activation, x: f64) -> f64 {
    match KnownActivation::of(activation) {
        KnownActivation::Identity => x,
        KnownActivation::GeluErf => x / 2.0 * (1.0 + libm::erf(x / SQRT_2)),
        KnownActivation::GeluTanh => {
            x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        KnownActivation::Relu => x.max(0.0),
        KnownActivation::Tanh => x.tanh(),
        KnownActivation::Silu => x / (1.0 + (-x).exp()),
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
                let id = match KnownLookup::of(*lookup) {
                    KnownLookup::Word => self.batch.word_ids()[token] as usize,
                    KnownLookup::Position => self.batch.positions()[token] as usize,
                    KnownLookup::Type => self.batch.type_ids()[token] as usize,
                    KnownLookup::Row(id) => id,
                };
                add(row, &values[id * width..], 1.0);
            }
        }
        rows
    }

    fn dense(&mut self, x: &Rows, dense: &Dense, activation: Activation) -> Rows {
        let (weight, bias) =
            (self.read(dense.weight()), self.read_bias(dense.optional_bias(), dense.outputs));
        let units = || weight.chunks(dense.inputs).zip(&bias);
        x.iter()
            .map(|x| units().map(|(w, b)| activate(activation, dot(x, w) + b)).collect())
            .collect()
    }

    fn pre_norm(&mut self, x: &Rows, norm: &Norm) -> Rows {
        let mut x = x.clone();
        let (scale, shift) =
            (self.read(norm.weight()), self.read_bias(norm.optional_bias(), norm.width));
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

    fn dense_add(&mut self, x: &Rows, dense: &Dense, _: f32, residual: &Rows) -> Rows {
        let update = self.dense(x, dense, Activation::Identity);
        self.add(&update, residual)
    }

    fn add(&mut self, x: &Rows, y: &Rows) -> Rows {
        let mut sum = x.clone();
        sum.iter_mut().zip(y).for_each(|(sum, row)| add(sum, row, 1.0));
        sum
    }

    fn concat(&mut self, x: &Rows, y: &Rows) -> Rows {
        x.iter().zip(y).map(|(x, y)| [&x[..], y].concat()).collect()
    }

    fn gated_multiply(&mut self, x: &Rows, activation: Activation, gate: Gate) -> Rows {
        let product = |(&first, &second)| match gate {
            Gate::First => activate(activation, first) * second,
            Gate::Second => first * activate(activation, second),
        };
        x.iter().map(|row| row.iter().zip(&row[row.len() / 2..]).map(product).collect()).collect()
    }

    fn attention(&mut self, qkv: &Rows, spec: &AttentionSpec) -> Rows {
        let heads = spec.heads;
        let bias = spec.relative_bias.as_ref().map(|bias| (bias, self.read(bias.table.weight())));
        let projected = spec.disentangled.as_ref().map(|all| (all, self.project(all)));
        let size = qkv[0].len() / 3 / heads;
        let mut output = vec![Vec::new(); qkv.len()];
        for (tokens, head) in
            self.batch.sequences().flat_map(|s| (0..heads).map(move |h| (s.clone(), h)))
        {
            let part =
                |token: usize, part: usize| &qkv[token][(part * heads + head) * size..][..size];
            let turned = |index| {
                Vec::from_iter(tokens.clone().map(|at| self.rotate(part(at, index), at, spec)))
            };
            let (queries, keys) = (turned(0), turned(1));
            let scale = spec.scale.map_or((size as f64).sqrt().recip(), f64::from);
            for query in tokens.clone() {
                let score = |key: usize| {
                    if spec.window.is_some_and(|radius| key.abs_diff(query) > radius) {
                        return f64::NEG_INFINITY;
                    }
                    let offset = key as isize - query as isize;
                    let (query, key) = (&queries[query - tokens.start], &keys[key - tokens.start]);
                    let mut product = dot(query, key);
                    if let Some((positions, projected)) = &projected {
                        for (content, rows) in [query, key].into_iter().zip(projected) {
                            let Some(rows) = rows else { continue };
                            product += dot(content, &rows[positions.row(offset)][head * size..]);
                        }
                    }
                    let bias = (bias.as_ref())
                        .map_or(0.0, |(bias, table)| table[bias.bucket(offset) * heads + head]);
                    product * scale + bias
                };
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

    fn pool_after(&mut self, x: &Rows, pooling: Pooling, skipped: usize) -> Rows {
        let reduce = |rows: &[Vec<f64>], column: usize| {
            let skipped = skipped.min(rows.len() - 1);
            let (weights, rows) =
                ((skipped + 1..=rows.len()).map(|weight| weight as f64), &rows[skipped..]);
            let values = rows.iter().map(|row| row[column]);
            match KnownPooling::of(pooling) {
                KnownPooling::First => rows[0][column],
                KnownPooling::Mean => values.sum::<f64>() / rows.len() as f64,
                KnownPooling::MeanSqrtLength => values.sum::<f64>() / (rows.len() as f64).sqrt(),
                KnownPooling::Max => values.fold(f64::MIN, f64::max),
                KnownPooling::WeightedMean => {
                    values.zip(weights.clone()).map(|(value, weight)| value * weight).sum::<f64>()
                        / weights.sum::<f64>()
                }
                KnownPooling::Last => rows[rows.len() - 1][column],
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

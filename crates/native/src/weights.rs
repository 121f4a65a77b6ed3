//! A schema's values, in the form that the kernels read.

use diptych_artifact::{Error, WeightSource};
use diptych_ops::{Dense, Layer, Norm, Schema, Table, Variable};
use rayon::prelude::*;

use crate::kernels::Method;
use crate::kernels::dense::PackedDense;
use crate::kernels::int8::QuantizedDense;
use crate::kernels::rows::LayerNorm;

/// The values of each slot of a schema.
pub(crate) struct Weights {
    slots: Vec<Slot>,
}

enum Slot {
    Table(Vec<f32>),
    Dense(DenseWeights),
    Norm(LayerNorm),
}

pub(crate) enum DenseWeights {
    F32(PackedDense),
    Int8(QuantizedDense),
}

impl Weights {
    /// Reads and packs the layers in parallel.
    pub fn load(method: Method, schema: &Schema, source: &dyn WeightSource) -> Result<Self, Error> {
        let layers = schema.layers().par_iter().with_max_len(1);
        // Every result is kept, so that of several errors the first is reported, not the fastest.
        let loaded: Vec<_> = layers.map(|layer| Slot::load(method, layer, source)).collect();
        Ok(Self { slots: loaded.into_iter().collect::<Result<_, _>>()? })
    }

    pub fn table(&self, table: &Table) -> &[f32] {
        match &self.slots[table.slot] {
            Slot::Table(values) => values,
            _ => not_loaded(&table.name),
        }
    }

    pub fn dense(&self, dense: &Dense) -> &DenseWeights {
        match &self.slots[dense.slot] {
            Slot::Dense(packed) => packed,
            _ => not_loaded(&dense.name),
        }
    }

    pub fn norm(&self, norm: &Norm) -> &LayerNorm {
        match &self.slots[norm.slot] {
            Slot::Norm(weights) => weights,
            _ => not_loaded(&norm.name),
        }
    }
}

fn not_loaded(name: &str) -> ! {
    panic!("{name} is from another schema than the model's")
}

impl Slot {
    /// Runs on one thread, which thus holds the unpacked values of one layer at most.
    fn load(method: Method, layer: &Layer, source: &dyn WeightSource) -> Result<Self, Error> {
        let read = |variable: Variable| source.read(&variable.name, &variable.shape);
        // An absent bias becomes zeros, so that each kernel has one form.
        let read_bias =
            |bias: Option<Variable>, width| bias.map_or_else(|| Ok(vec![0.0; width]), read);
        Ok(match layer {
            Layer::Table(table) => Self::Table(read(table.weight())?),
            Layer::Dense(dense) => {
                let weight = read(dense.weight())?;
                let bias = read_bias(dense.optional_bias(), dense.outputs)?;
                Self::Dense(match method.bytes {
                    Some(bytes) if QuantizedDense::suits(dense.inputs, dense.outputs) => {
                        DenseWeights::Int8(QuantizedDense::new(method.set, bytes, &weight, bias))
                    }
                    _ => DenseWeights::F32(PackedDense::new(method, &weight, bias)),
                })
            }
            Layer::Norm(norm) => Self::Norm(LayerNorm {
                scale: read(norm.weight())?,
                shift: read_bias(norm.optional_bias(), norm.width)?,
                epsilon: norm.epsilon,
            }),
        })
    }
}

//! A schema's values, in the form that the kernels read.

use std::sync::Arc;

use diptych_artifact::{Error, WeightSource};
use diptych_ops::{
    Dense, DisentangledPositions, Layer, Norm, PositionProjection, Schema, Table, Variable,
};
use rayon::prelude::*;

use crate::bands::Bands;
use crate::buffer::{Aligned, Arena, BufferPool, Scratch};
use crate::formats::Formats;
use crate::kernels::attention::{PositionCache, ProjectedPositions};
use crate::kernels::dense::{Call, DenseWeights, Epilogue, Output, PackedDense};
use crate::kernels::int8::QuantizedDense;
use crate::kernels::layer_norm::LayerNorm;
use crate::kernels::{Method, Products, rows};
use crate::memo::Memo;
use crate::simd::InstructionSet;

/// A table is read in pieces of this many values, on every thread. That is two huge pages.
const TABLE_PIECE: usize = 1 << 20;

/// The values of each slot of a schema, and the constants that attention derives from them.
pub(crate) struct Weights {
    slots: Vec<Slot>,
    pub formats: Formats,
    pub position_tables: PositionCache,
    projected: Memo<ProjectionKey, ProjectedPositions>,
}

/// All that a layer's [`ProjectedPositions`] depend on. Weights are given by their slots.
#[derive(Clone, PartialEq)]
struct ProjectionKey {
    table: usize,
    norm: Option<usize>,
    /// The dense layer and the first output of each projection.
    projections: [Option<(usize, usize)>; 2],
    heads: usize,
    width: usize,
}

enum Slot {
    Table(Aligned),
    Dense(DenseWeights),
    Norm(LayerNorm),
}

impl Weights {
    /// Reads and packs the layers in parallel.
    pub fn load(method: Method, schema: &Schema, source: &dyn WeightSource) -> Result<Self, Error> {
        let formats = Formats::new(method, schema, source);
        let len_of = |variable: Variable| variable.shape.into_iter().fold(1, usize::saturating_mul);
        let len = schema.variables().map(len_of).fold(0, usize::saturating_add);
        let arena = Arena::new(len, schema.layers().len());
        let loader =
            Loader { method, formats: &formats, source, arena, buffers: BufferPool::default() };
        let layers = schema.layers().par_iter().with_max_len(1);
        // Every result is kept, so that of several errors the first is reported, not the fastest.
        let loaded: Vec<_> = layers.map(|layer| loader.load(layer)).collect();
        let slots = loaded.into_iter().collect::<Result<_, _>>()?;
        Ok(Self {
            slots,
            formats,
            position_tables: PositionCache::default(),
            projected: Memo::default(),
        })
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

    /// DeBERTa's Kr and Qr for attention of this width. The first pass to need them computes them.
    pub fn projected(
        &self,
        set: InstructionSet,
        positions: &DisentangledPositions,
        heads: usize,
        width: usize,
    ) -> Arc<ProjectedPositions> {
        let DisentangledPositions { table, norm, keys, queries, .. } = positions;
        let projections = [keys.as_ref(), queries.as_ref()];
        let key = ProjectionKey {
            table: table.slot,
            norm: norm.as_ref().map(|norm| norm.slot),
            projections: projections.map(|each| each.map(|it| (it.dense.slot, it.first_output))),
            heads,
            width,
        };
        self.projected.get(&key, || {
            let mut embeddings = self.table(table).to_vec();
            if let Some(norm) = norm {
                self.norm(norm).apply(set, &mut embeddings);
            }
            // With `share_att_key`, both projections are parts of one layer's output.
            let outputs = Memo::default();
            let project = |PositionProjection { dense, first_output, .. }: &PositionProjection| {
                let output = outputs.get(&dense.slot, || {
                    let mut output = vec![0.0; table.rows * dense.outputs];
                    let (weights, scratch) = (self.dense(dense), &Scratch::new(1));
                    let narrow = |format| rows::narrow(&embeddings, format, scratch.shared());
                    let words = weights.format().map(narrow);
                    let left = words.as_deref().unwrap_or(&embeddings);
                    let (rows, threads) = (table.rows, rayon::current_num_threads());
                    let call = Call { left, rows, epilogue: Epilogue::NONE, threads, scratch };
                    weights.apply(call, Output::floats(&mut output, dense.outputs));
                    output
                });
                let rows = output.chunks_exact(dense.outputs);
                Vec::from_iter(rows.flat_map(|row| &row[*first_output..][..width]).copied())
            };
            let projected = projections.map(|projection| projection.map(project));
            ProjectedPositions::new(projected, table.rows, heads, width / heads)
        })
    }
}

fn not_loaded(name: &str) -> ! {
    panic!("{name} is from another schema than the model's")
}

/// What the threads that load a model share.
struct Loader<'a> {
    method: Method,
    formats: &'a Formats,
    source: &'a dyn WeightSource,
    arena: Arena,
    buffers: BufferPool,
}

impl Loader<'_> {
    fn load(&self, layer: &Layer) -> Result<Slot, Error> {
        let Self { method, formats, source, arena, buffers } = self;
        let read = |variable: Variable| source.read(&variable.name, &variable.shape);
        let reader = |variable: Variable| source.reader(&variable.name, &variable.shape);
        // An absent bias becomes zeros, so that each kernel has one form.
        let read_bias =
            |bias: Option<Variable>, width| bias.map_or_else(|| Ok(vec![0.0; width]), read);
        Ok(match layer {
            Layer::Table(table) => {
                let read = reader(table.weight())?;
                let mut values = arena.zeros(table.rows * table.width);
                let pieces = values.par_chunks_mut(TABLE_PIECE).with_max_len(1).enumerate();
                pieces.try_for_each(|(index, piece)| read(index * TABLE_PIECE, piece))?;
                Slot::Table(values)
            }
            Layer::Dense(dense) => {
                let &Dense { outputs, inputs, .. } = dense;
                let weight = Bands { read: reader(dense.weight())?, outputs, inputs, buffers };
                let bias = read_bias(dense.optional_bias(), outputs)?;
                Slot::Dense(match (method.products, formats.of_layer(dense).cloned()) {
                    (Products::Int8(bytes), Some(format)) => DenseWeights::Bytes(
                        QuantizedDense::new(method.set, bytes, format, &weight, &bias, arena)?,
                    ),
                    (_, format) => DenseWeights::Floats(PackedDense::new(
                        *method, format, &weight, bias, arena,
                    )?),
                })
            }
            Layer::Norm(norm) => Slot::Norm(LayerNorm {
                scale: read(norm.weight())?,
                shift: read_bias(norm.optional_bias(), norm.width)?,
                epsilon: norm.epsilon,
            }),
        })
    }
}

//! A schema's values, in the form that the kernels read.

use std::sync::Arc;

use diptych_artifact::{Error, WeightSource};
use diptych_ops::{Dense, DisentangledPositions, Norm, PositionProjection, Schema, Table};

use crate::buffer::Scratch;
use crate::formats::Formats;
use crate::kernels::attention::{PositionCache, ProjectedPositions};
use crate::kernels::dense::{Call, DenseWeights, Epilogue, Output};
use crate::kernels::layer_norm::LayerNorm;
use crate::kernels::{Method, rows};
use crate::loading::{Slot, load_slots};
use crate::memo::Memo;
use crate::packed_file::{PackedCache, PackedFile};
use crate::simd::InstructionSet;

/// The values of each slot of a schema, and the constants that attention derives from them.
pub(crate) struct Weights {
    slots: Vec<Slot>,
    pub formats: Formats,
    missing_file: Option<PackedFile>,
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

impl Weights {
    /// Reads and packs the layers in parallel, unless `cache` has them.
    pub fn load(
        method: Method,
        schema: &Schema,
        backbone: &Schema,
        source: &dyn WeightSource,
        cache: Option<&PackedCache>,
    ) -> Result<Self, Error> {
        let formats = Formats::new(method, schema, backbone, source);
        let (slots, missing_file) = load_slots(method, &formats, schema, source, cache)?;
        let (position_tables, projected) = Default::default();
        Ok(Self { slots, formats, missing_file, position_tables, projected })
    }

    /// Saves the packed weights, if they were looked for in a cache and not found.
    pub fn save_packed(&self) -> Result<(), Error> {
        let Some(file) = &self.missing_file else { return Ok(()) };
        file.save(self.slots.iter().map(Slot::packed))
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
                    let call = Call {
                        left,
                        rows,
                        epilogue: Epilogue::NONE,
                        thirds: None,
                        threads,
                        scratch,
                    };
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

//! From a source's weights, or a file of packed ones, to the values of each slot.

use diptych_artifact::{Error, WeightReader, WeightSource};
use diptych_ops::{Dense, Layer, Schema, Variable};
use rayon::prelude::*;

use crate::arena;
use crate::bands::Bands;
use crate::buffer::{Aligned, BufferPool};
use crate::formats::Formats;
use crate::kernels::dense::{DenseWeights, PackedDense};
use crate::kernels::int8::QuantizedDense;
use crate::kernels::layer_norm::LayerNorm;
use crate::kernels::{Method, Products};
use crate::packed_file::{PackedCache, PackedFile};

/// A table is read in pieces of this many values, on every thread. That is two huge pages.
const TABLE_PIECE: usize = 1 << 20;

/// The most outputs of a made-up layer that shows how a build packs: a whole panel, and part of another.
const PROBE_OUTPUTS: usize = 65;

pub(crate) enum Slot {
    Table(Aligned),
    Dense(DenseWeights),
    Norm(LayerNorm),
    /// A dense layer with no inputs or no outputs, which a network may declare but cannot use.
    Empty,
}

impl Slot {
    /// Its piece of the arena.
    pub fn packed(&self) -> &[f32] {
        match self {
            Self::Table(values) => values,
            Self::Dense(dense) => dense.panels(),
            Self::Norm(_) | Self::Empty => &[],
        }
    }
}

/// Every slot, with the file that `cache` lacks, if it lacks one.
pub(crate) fn load_slots(
    method: Method,
    formats: &Formats,
    schema: &Schema,
    source: &dyn WeightSource,
    cache: Option<&PackedCache>,
) -> Result<(Vec<Slot>, Option<PackedFile>), Error> {
    let loader = Loader { method, formats, source, buffers: BufferPool::default() };
    let lens = Vec::from_iter(schema.layers().iter().map(|layer| loader.len(layer)));
    // A length from a config may be absurd. Loading then reports the weight that does not have it.
    let total = arena::total_bytes(&lens);
    let file = cache.zip(total).map(|(cache, _)| loader.file(schema, &lens, cache)).transpose()?;
    let mapped = file
        .as_ref()
        .zip(total)
        .and_then(|(file, total)| file.map(total).map(|map| Aligned::of_file(map, total)));
    let is_packed = mapped.is_some();
    let arena = mapped.or_else(|| Aligned::try_zeros(total? / size_of::<f32>()).ok());
    let mut pieces = arena.map(|arena| arena::cut(arena, &lens)).unwrap_or_default().into_iter();
    let pieces = Vec::from_iter(lens.iter().map(|_| pieces.next()));

    let layers = schema.layers().par_iter().zip(pieces).with_max_len(1);
    // Every result is kept, so that of several errors the first is reported, not the fastest.
    let loaded: Vec<_> =
        layers.map(|(layer, piece)| loader.load(layer, piece, is_packed)).collect();
    Ok((loaded.into_iter().collect::<Result<_, _>>()?, file.filter(|_| !is_packed)))
}

fn is_empty(dense: &Dense) -> bool {
    dense.inputs == 0 || dense.outputs == 0
}

/// What the threads that load a model share.
struct Loader<'a> {
    method: Method,
    formats: &'a Formats,
    source: &'a dyn WeightSource,
    buffers: BufferPool,
}

impl Loader<'_> {
    /// The values in a layer's piece of the arena.
    fn len(&self, layer: &Layer) -> usize {
        match layer {
            Layer::Table(table) => table.rows.saturating_mul(table.width),
            Layer::Dense(dense @ Dense { inputs, outputs, .. }) => {
                match (self.method.products, self.formats.of_layer(dense).map(|it| &**it)) {
                    (Products::Int8(bytes), Some(format)) => {
                        QuantizedDense::len(bytes, format, *outputs)
                    }
                    (_, format) => PackedDense::len(self.method, format, [*inputs, *outputs]),
                }
            }
            Layer::Norm(_) => 0,
        }
    }

    /// Loads `layer` into `piece`, or into memory of its own. If it `is_packed`, the piece already holds it.
    fn load(&self, layer: &Layer, piece: Option<Aligned>, is_packed: bool) -> Result<Slot, Error> {
        let read = |variable: Variable| self.source.read(&variable.name, &variable.shape);
        let reader = |variable: Variable| self.source.reader(&variable.name, &variable.shape);
        // An absent bias becomes zeros, so that each kernel has one form.
        let read_bias =
            |bias: Option<Variable>, width| bias.map_or_else(|| Ok(vec![0.0; width]), read);
        let room = || piece.unwrap_or_else(|| Aligned::zeros(self.len(layer)));
        Ok(match layer {
            Layer::Table(table) => {
                let (read, mut values) = (reader(table.weight())?, room());
                if !is_packed {
                    let pieces = values.par_chunks_mut(TABLE_PIECE).with_max_len(1).enumerate();
                    pieces.try_for_each(|(index, piece)| read(index * TABLE_PIECE, piece))?;
                }
                Slot::Table(values)
            }
            Layer::Dense(dense) if is_empty(dense) => Slot::Empty,
            Layer::Dense(dense) => {
                let weight = Some(reader(dense.weight())?).filter(|_| !is_packed);
                let bias = read_bias(dense.optional_bias(), dense.outputs)?;
                Slot::Dense(self.dense(dense, weight, bias, room())?)
            }
            Layer::Norm(norm) => Slot::Norm(LayerNorm {
                scale: read(norm.weight())?,
                shift: read_bias(norm.optional_bias(), norm.width)?,
                epsilon: norm.epsilon,
            }),
        })
    }

    /// A layer in `panels`, into which its `weight` is packed if that is given.
    fn dense(
        &self,
        dense: &Dense,
        weight: Option<WeightReader<'_>>,
        bias: Vec<f32>,
        panels: Aligned,
    ) -> Result<DenseWeights, Error> {
        let (&Dense { outputs, inputs, .. }, method) = (dense, self.method);
        let weight = weight.map(|read| Bands { read, outputs, inputs, buffers: &self.buffers });
        Ok(match (method.products, self.formats.of_layer(dense).cloned()) {
            (Products::Int8(bytes), Some(format)) => {
                let mut layer = QuantizedDense::new(method.set, bytes, format, outputs, panels);
                weight.map_or(Ok(()), |weight| layer.pack(&weight, &bias))?;
                DenseWeights::Bytes(layer)
            }
            (_, format) => {
                let mut layer = PackedDense::new(method, format, inputs, bias, panels);
                weight.map_or(Ok(()), |weight| layer.pack(&weight))?;
                DenseWeights::Floats(layer)
            }
        })
    }

    /// The file for `schema`. Its name depends on less, so a stale file is replaced.
    ///
    /// The key includes made-up layers as this build packs them, so a change of layout needs no version number.
    fn file(
        &self,
        schema: &Schema,
        lens: &[usize],
        cache: &PackedCache,
    ) -> Result<PackedFile, Error> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{} {} {:?}", cache.name, self.method, schema.layers()).as_bytes());
        let path = cache.dir.join(format!("{:.16}.packed", hasher.finalize().to_hex().as_str()));
        hasher
            .update(format!("{} {} {lens:?}", env!("CARGO_PKG_VERSION"), cache.source).as_bytes());
        let mut shapes = Vec::new();
        for layer in schema.layers() {
            let Layer::Dense(dense) = layer else { continue };
            let shape @ [inputs, outputs] = [dense.inputs, dense.outputs.min(PROBE_OUTPUTS)];
            if is_empty(dense) || shapes.contains(&shape) {
                continue;
            }
            shapes.push(shape);
            // This refuses a width that the weights do not have, before any memory is taken for it.
            drop(self.source.reader(&dense.weight().name, &dense.weight().shape)?);
            let probe = Schema::default().dense("probe", inputs, outputs);
            let panels = Aligned::zeros(self.len(&Layer::Dense(probe.clone())));
            let weight: WeightReader = Box::new(|first, values| {
                let irregular =
                    |at: usize| (at as u32).wrapping_mul(0x9e37_79b9).cast_signed() as f32;
                (first..).zip(values).for_each(|(at, value)| *value = irregular(at));
                Ok(())
            });
            let packed = self.dense(&probe, Some(weight), vec![1.0; outputs], panels)?;
            hasher.update(bytemuck::cast_slice(packed.panels()));
        }
        Ok(PackedFile { path, key: hasher.finalize().into() })
    }
}

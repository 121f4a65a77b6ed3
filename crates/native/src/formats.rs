//! The narrow form that rows of each width take in a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use diptych_artifact::WeightSource;
use diptych_ops::{Dense, Layer, Schema};

use crate::kernels::int8::{ByteRows, QuantizedDense, outlier_channels};
use crate::kernels::narrow::RowFormat;
use crate::kernels::{Method, Products};

/// All the layers that read one width share its format, so a norm can narrow its rows without
/// knowing which of them comes next.
pub(crate) struct Formats {
    products: Products,
    by_width: BTreeMap<usize, Arc<RowFormat>>,
}

impl Formats {
    /// The formats for `schema`, which extends `backbone`. Only the backbone's norms choose the outlier channels, so
    /// that no result depends on which heads are loaded.
    pub fn new(
        method: Method,
        schema: &Schema,
        backbone: &Schema,
        source: &dyn WeightSource,
    ) -> Self {
        let (products, mut by_width) = (method.products, BTreeMap::new());
        for layer in schema.layers() {
            let &Layer::Dense(Dense { inputs: width, .. }) = layer else { continue };
            if width == 0 || by_width.contains_key(&width) {
                continue;
            }
            let format = match products {
                Products::F32 => continue,
                Products::Bf16(bf16) => RowFormat::bf16(bf16, width),
                Products::Int8(bytes) => {
                    let least = bytes.least_byte();
                    let rows = match &norm_weights(backbone, source, width)[..] {
                        [] => ByteRows::in_groups(least, width),
                        all => ByteRows::with_outliers(least, width, outlier_channels(width, all)),
                    };
                    RowFormat::bytes(method.set, rows)
                }
            };
            by_width.insert(width, Arc::new(format));
        }
        Self { products, by_width }
    }

    pub fn of_width(&self, width: usize) -> Option<&Arc<RowFormat>> {
        self.by_width.get(&width)
    }

    /// The format in which `dense` reads its input, unless it stays in f32.
    pub fn of_layer(&self, dense: &Dense) -> Option<&Arc<RowFormat>> {
        let is_int8 = matches!(self.products, Products::Int8(_));
        self.of_width(dense.inputs)
            .filter(|_| !is_int8 || QuantizedDense::suits(dense.inputs, dense.outputs))
    }
}

/// The scales and shifts of the norms of this width. Loading reports one that cannot be read.
fn norm_weights(schema: &Schema, source: &dyn WeightSource, width: usize) -> Vec<Vec<f32>> {
    let is_norm = |layer: &&Layer| matches!(layer, Layer::Norm(norm) if norm.width == width);
    let variables = schema.layers().iter().filter(is_norm).flat_map(Layer::variables);
    variables.filter_map(|variable| source.read(&variable.name, &variable.shape).ok()).collect()
}

//! The modules with which sentence-transformers makes one embedding of a sequence's token vectors.

use diptych_artifact::{Activation, EncoderConfig, Pooling};
use diptych_ops::{Dense, Layer, Ops, Schema};

use crate::names::Mapping;

/// The vector of the `first` pooling, followed by those of `more`. Each leaves out the first `skipped` tokens.
pub(crate) fn pool<O: Ops>(
    ops: &mut O,
    tokens: &O::Tensor,
    first: Pooling,
    more: &[Pooling],
    skipped: usize,
) -> O::Tensor {
    let first = ops.pool_after(tokens, first, skipped);
    more.iter().fold(first, |earlier, &pooling| {
        let next = ops.pool_after(tokens, pooling, skipped);
        ops.concat(&earlier, &next)
    })
}

/// The embedding, from the `pooled` vector.
pub(crate) fn finish<O: Ops>(
    ops: &mut O,
    pooled: O::Tensor,
    modules: &[DenseModule],
    normalize: bool,
) -> O::Tensor {
    let x = modules.iter().fold(pooled, |x, module| module.forward(ops, &x));
    if normalize { ops.l2_normalize(x) } else { x }
}

/// A dense layer on a pooled vector, with an optional residual connection.
#[derive(Clone, Debug)]
pub struct DenseModule {
    /// The layer.
    pub linear: Dense,
    /// What follows the layer.
    pub activation: Activation,
    /// Whether the input is then added.
    pub has_residual: bool,
    /// What brings the input to the output's width for that, if they differ.
    projection: Option<Dense>,
}

impl DenseModule {
    pub(crate) fn declare_all(config: &EncoderConfig, schema: &mut Schema) -> Vec<Self> {
        let mut inputs = config.embedding.pooled_width(config.hidden_size);
        let mut modules = Vec::new();
        for (index, layer) in config.embedding.dense_layers.iter().enumerate() {
            let name = format!("dense.{index}");
            let linear = match layer.bias {
                true => schema.dense(&name, inputs, layer.width),
                false => schema.dense_without_bias(&name, inputs, layer.width),
            };
            let projection = (layer.residual && inputs != layer.width)
                .then(|| schema.dense_without_bias(name + ".residual", inputs, layer.width));
            modules.push(Self {
                linear,
                activation: layer.activation,
                has_residual: layer.residual,
                projection,
            });
            inputs = layer.width;
        }
        modules
    }

    /// Its weights, as sentence-transformers names them in the module's own folder.
    pub fn weights(&self) -> Vec<Mapping> {
        let name = |layer: &str| if layer == self.linear.name { "linear" } else { "residual" };
        Mapping::all(&Vec::from_iter(self.layers()), |layer| vec![name(layer).into()])
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = Layer> {
        [&self.linear].into_iter().chain(&self.projection).cloned().map(Layer::Dense)
    }

    fn forward<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let output = ops.dense(x, &self.linear, self.activation);
        match &self.projection {
            Some(projection) => ops.dense_add(x, projection, 0.0, &output),
            None if self.has_residual => ops.add(&output, x),
            None => output,
        }
    }
}

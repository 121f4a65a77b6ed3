//! A schema's weights as an executor's variables.

use std::collections::hash_map::{Entry, HashMap};

use diptych_artifact::WeightSource;
use diptych_ops::{Schema, Variable};

use crate::{Adapter, Array, Error, Executor, Graph, Tensor, VariableId};

/// Which of an executor's variables holds each weight.
#[derive(Clone, Debug, Default)]
pub struct DeviceWeights {
    by_name: HashMap<String, VariableId>,
    /// The adapters, by the names of their dense layers.
    adapters: HashMap<String, Adapter>,
}

impl DeviceWeights {
    /// Copies to the device those weights of `schema` that are not there yet, one at a time.
    pub fn load(
        &mut self,
        executor: &mut dyn Executor,
        schema: &Schema,
        source: &dyn WeightSource,
    ) -> Result<(), Error> {
        for Variable { name, shape, .. } in schema.variables() {
            if let Entry::Vacant(entry) = self.by_name.entry(name) {
                let values = source.read(entry.key(), &shape)?;
                entry.insert(executor.create_variable(Array::f32(shape, values))?);
            }
        }
        Ok(())
    }

    /// The executor's variable for a weight of the loaded schema.
    pub fn id(&self, weight: &Variable) -> VariableId {
        *self
            .by_name
            .get(&weight.name)
            .unwrap_or_else(|| panic!("{} is not in the loaded schema", weight.name))
    }

    /// Makes another variable stand for `weight`.
    pub fn redirect(&mut self, weight: &Variable, to: VariableId) {
        self.by_name.insert(weight.name.clone(), to);
    }

    /// Adds `adapter`, whose weights are loaded, to the dense layer called `layer`.
    pub fn adapt(&mut self, layer: &str, adapter: Adapter) {
        self.adapters.insert(layer.to_owned(), adapter);
    }

    pub(crate) fn adapter(&self, layer: &str) -> Option<&Adapter> {
        self.adapters.get(layer)
    }

    /// A weight's value inside a graph.
    pub fn tensor<'g>(&self, graph: &'g Graph, weight: &Variable) -> Tensor<'g> {
        graph.variable(self.id(weight), &weight.shape)
    }
}

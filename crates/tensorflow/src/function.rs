//! A program as a TensorFlow function, whose arguments are its inputs and then its variables' handles.

use std::collections::BTreeMap;

use diptych_graph::{Program, VariableId};
use tensorflow::{DataType, Function, FunctionOptions, Operation, Output, Result};

use crate::builder::Builder;
use crate::translate::Translation;

/// A function under construction.
pub(crate) struct Body {
    builder: Builder,
    inputs: Vec<Output>,
    handles: BTreeMap<VariableId, Output>,
    reads: BTreeMap<VariableId, Output>,
    results: Vec<Output>,
}

impl Body {
    /// Returns the program's outputs, and then a scalar that waits for its updates.
    pub fn running(program: &Program) -> Result<Self> {
        let mut body = Self::with_arguments(program)?;
        let Self { builder, inputs, handles, reads, results } = &mut body;
        let mut translation = Translation::new(builder, program, inputs, reads)?;
        *results = translation.results(program.outputs.iter().copied())?;
        let new_values = translation.results(program.updates.iter().map(|&(_, node)| node))?;

        let reads: Vec<_> = reads.values().map(|read| read.operation.clone()).collect();
        let all_read = [builder.after("NoOp", &[], &reads)?];
        let mut assignments: Vec<Operation> = Vec::new();
        for (&(variable, node), value) in program.updates.iter().zip(&new_values) {
            let dtype = program.type_of(node).dtype;
            assignments.push(builder.assign(&handles[&variable], dtype, value, &all_read)?);
        }
        // The crate cannot declare control outputs, so a result keeps the updates from being pruned.
        let token = builder.index(0)?;
        results.push(builder.after("Identity", &[&token], &assignments)?.into());
        Ok(body)
    }

    /// Returns TensorFlow's gradient of the first output for each of [`Program::variable_reads`].
    pub fn differentiating(program: &Program) -> Result<Self> {
        let mut body = Self::with_arguments(program)?;
        let Self { builder, inputs, reads, results, .. } = &mut body;
        let output = program.outputs[0];
        let loss = Translation::new(builder, program, inputs, reads)?.result(output)?;

        // TensorFlow refuses to differentiate by a tensor that the output does not depend on.
        let connected: BTreeMap<_, _> =
            program.variables_behind(output).map(|id| (id, reads[&id].clone())).collect();
        let values: Vec<_> = connected.values().cloned().collect();
        let gradients = builder.graph.add_gradients(None, &[loss], &values, None)?;
        let mut gradients: BTreeMap<_, _> = connected.into_keys().zip(gradients).collect();
        for (id, _) in program.variable_reads() {
            results.push(match gradients.remove(&id).flatten() {
                Some(gradient) => gradient,
                None => builder.apply("ZerosLike", &[&reads[&id]])?,
            });
        }
        Ok(body)
    }

    /// The variables whose handles follow the inputs, in order.
    pub fn variables(&self) -> impl Iterator<Item = VariableId> + '_ {
        self.handles.keys().copied()
    }

    pub fn result_types(&self) -> Vec<DataType> {
        self.results.iter().map(|x| x.operation.output_type(x.index as usize)).collect()
    }

    pub fn to_function(&self, name: &str) -> Result<Function> {
        let arguments: Vec<_> = self.inputs.iter().chain(self.handles.values()).cloned().collect();
        let (graph, options) = (&self.builder.graph, FunctionOptions::new());
        graph.to_function::<&str>(
            name,
            false,
            None,
            &arguments,
            &self.results,
            None,
            &options,
            None,
        )
    }

    fn with_arguments(program: &Program) -> Result<Self> {
        let mut builder = Builder::default();
        let inputs = builder.placeholders(&program.inputs)?;
        let (mut handles, mut reads) = (BTreeMap::new(), BTreeMap::new());
        for (id, _) in program.variable_uses().collect::<BTreeMap<_, _>>() {
            handles.insert(id, builder.placeholder(DataType::Resource, &[])?);
        }
        for (id, tensor_type) in program.variable_reads() {
            reads.insert(id, builder.read(&handles[&id], tensor_type.dtype)?);
        }
        Ok(Self { builder, inputs, handles, reads, results: Vec::new() })
    }
}

//! A program in a session's graph: calls of its functions on each replica, and the sums between them.

use diptych_graph::{Array, Program, TensorType, VariableId};
use tensorflow::{Operation, Output, Result};

use crate::builder::{Builder, Group};
use crate::function::Body;
use crate::run::Run;
use crate::tensor::HostTensor;

const REPLICAS_GROUP_KEY: usize = 1;

/// One device, and its handle on each variable.
pub(crate) struct Replica {
    pub device: String,
    pub handles: Vec<Output>,
}

pub(crate) struct Call {
    pub is_collective: bool,
    inputs: Vec<TensorType>,
    outputs: Vec<TensorType>,
    /// For each replica that runs it: the placeholders, and the last function's call.
    replicas: Vec<(Vec<Output>, Operation)>,
}

impl Call {
    /// Runs `program` under XLA. XLA's own sum sees only one replica here, so a collective program is
    /// cut at its sums, which TensorFlow makes over `total_replicas` devices.
    pub fn running(
        program: &Program,
        replicas: &[Replica],
        total_replicas: usize,
        builder: &mut Builder,
    ) -> Result<Self> {
        let is_collective = program.is_collective();
        let replicas = if is_collective { replicas } else { &replicas[..1] };
        let mut arguments: Vec<_> = replicas
            .iter()
            .map(|_| builder.placeholders(&program.inputs))
            .collect::<Result<_>>()?;
        let mut calls: Vec<Operation> = Vec::new();
        for stage in program.stages() {
            if !calls.is_empty() {
                let devices = replicas.iter().map(|replica| replica.device.as_str());
                let terms = Vec::from_iter(devices.zip(calls.into_iter().map(Output::from)));
                let sums = builder
                    .sum_over(Group { key: REPLICAS_GROUP_KEY, size: total_replicas }, &terms)?;
                arguments.iter_mut().zip(sums).for_each(|(arguments, sum)| arguments.push(sum));
            }
            calls = add_calls(&Body::running(&stage)?, replicas, &arguments, true, builder)?;
        }
        arguments.iter_mut().for_each(|arguments| arguments.truncate(program.inputs.len()));
        Ok(Self {
            is_collective,
            inputs: program.inputs.clone(),
            outputs: program.outputs.iter().map(|&node| program.type_of(node).clone()).collect(),
            replicas: arguments.into_iter().zip(calls).collect(),
        })
    }

    /// Gives TensorFlow's own gradients, of these types, on the first replica and without XLA.
    pub fn differentiating(
        program: &Program,
        outputs: Vec<TensorType>,
        replicas: &[Replica],
        builder: &mut Builder,
    ) -> Result<Self> {
        let arguments = [builder.placeholders(&program.inputs)?];
        let calls = add_calls(
            &Body::differentiating(program)?,
            &replicas[..1],
            &arguments,
            false,
            builder,
        )?;
        let replicas = arguments.into_iter().zip(calls).collect();
        Ok(Self { is_collective: false, inputs: program.inputs.clone(), outputs, replicas })
    }

    /// The run for these inputs, or what is wrong with them.
    pub fn run(&self, inputs: Vec<Vec<Array>>) -> std::result::Result<Run, String> {
        Program::check_inputs(&self.inputs, &inputs, self.replicas.len())?;
        let placeholders =
            self.replicas.iter().flat_map(|(placeholders, _)| placeholders.iter().cloned());
        let first = &self.replicas[0].1;
        Ok(Run {
            feeds: placeholders.zip(inputs.into_iter().flatten().map(HostTensor::new)).collect(),
            targets: self.replicas.iter().map(|(_, call)| call.clone()).collect(),
            fetches: (0..)
                .map(|index| Output { operation: first.clone(), index })
                .zip(self.outputs.iter().cloned())
                .collect(),
            sequence_key: None,
        })
    }
}

/// Adds `body` as a function, and a call of it on each replica.
fn add_calls(
    body: &Body,
    replicas: &[Replica],
    arguments: &[Vec<Output>],
    with_xla: bool,
    builder: &mut Builder,
) -> Result<Vec<Operation>> {
    let name = builder.fresh_name("program");
    builder.graph.copy_function(&body.to_function(&name)?, None)?;
    let call = |(replica, arguments): (&Replica, &Vec<Output>)| {
        let handles = body.variables().map(|VariableId(index)| &replica.handles[index]);
        let arguments = Vec::from_iter(arguments.iter().chain(handles).cloned());
        builder.operation("StatefulPartitionedCall", &[], |op| {
            op.add_input_list(&arguments);
            op.set_device(&replica.device)?;
            op.set_attr_func_name("f", &name)?;
            op.set_attr_type_list("Tout", &body.result_types())?;
            // This works only on the call. On the function, it is ignored in silence.
            Ok(op.set_attr_bool("_XlaMustCompile", with_xla)?)
        })
    };
    replicas.iter().zip(arguments).map(call).collect()
}

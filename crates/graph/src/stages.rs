//! A collective program as several plain ones, for an engine that sums over replicas outside XLA.

use std::collections::HashMap;

use crate::{DType, Graph, NodeId, Op, Program, Tensor, TensorType};

impl Program {
    /// The programs to run in turn, in place of this one.
    ///
    /// Each but the last gives one vector, which is to be summed over the replicas. Each takes this
    /// program's inputs and then the sums so far. The last gives the outputs and makes the updates.
    pub fn stages(&self) -> Vec<Self> {
        // The number of sums that must be made, one after another, before each node is known.
        let mut depths: Vec<usize> = Vec::with_capacity(self.nodes.len());
        let mut rounds: Vec<Vec<NodeId>> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let depth = node.operands.iter().map(|operand| depths[operand.0]).max().unwrap_or(0);
            let is_sum = node.op == Op::AllReduce;
            if is_sum {
                rounds.resize(rounds.len().max(depth + 1), Vec::new());
                rounds[depth].push(NodeId(index));
            }
            depths.push(depth + usize::from(is_sum));
        }
        (0..=rounds.len()).map(|done| self.stage(&rounds[..done], rounds.get(done))).collect()
    }

    /// The stage that follows the rounds that are `done`, and gives the terms of the `next`.
    fn stage(&self, done: &[Vec<NodeId>], next: Option<&Vec<NodeId>>) -> Self {
        let graph = Graph::default();
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| graph.input(input.clone())));
        let mut sums = HashMap::new();
        for round in done {
            let sizes = || round.iter().map(|&sum| self.type_of(sum).element_count());
            let vector = graph.input(TensorType::new(DType::F32, [sizes().sum()]));
            let mut start = 0;
            for (&sum, size) in round.iter().zip(sizes()) {
                sums.insert(
                    sum,
                    vector.slice(0, start..start + size).reshape(&self.type_of(sum).shape),
                );
                start += size;
            }
        }

        // Every node is recorded again, and `finish` drops those that this stage does not need.
        let mut values: Vec<Tensor<'_>> = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let operands = Vec::from_iter(node.operands.iter().map(|operand| values[operand.0]));
            values.push(match (&node.op, sums.get(&NodeId(index))) {
                (_, Some(&sum)) => sum,
                (&Op::Input(input), _) => inputs[input],
                (op, _) => graph.record(op.clone(), &operands, node.result.clone()),
            });
        }
        if let Some(round) = next {
            let terms = Vec::from_iter(round.iter().map(|&sum| {
                values[self.nodes[sum.0].operands[0].0]
                    .reshape(&[self.type_of(sum).element_count()])
            }));
            return graph.finish(&[Tensor::concat(&terms, 0)], &[]);
        }
        let outputs = Vec::from_iter(self.outputs.iter().map(|output| values[output.0]));
        let updates = self.updates.iter().map(|&(variable, value)| (variable, values[value.0]));
        graph.finish(&outputs, &Vec::from_iter(updates))
    }
}

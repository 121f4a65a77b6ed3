//! A collective program as several plain ones, for an engine that sums over replicas outside XLA.

use std::collections::HashMap;

use crate::{DType, Graph, Node, NodeId, Op, Program, Tensor, TensorType, VariableId};

type Update = (VariableId, NodeId);

impl Program {
    /// The programs to run in turn, in place of this one.
    ///
    /// Each but the last gives one vector, which is to be summed over the replicas. Each takes this
    /// program's inputs and then the sums so far. The last gives the outputs, and makes the updates
    /// that the first has not.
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

        // Updates that wait for no sum are made at once, or the last stage would repeat the first one's
        // work. That is sound only if no later stage reads their variables.
        let (early, late): (Vec<_>, Vec<_>) =
            self.updates.iter().partition(|(_, value)| !rounds.is_empty() && depths[value.0] == 0);
        let cut = |first: &[Update], last: &[Update]| {
            Vec::from_iter((0..=rounds.len()).map(|done| {
                let updates = if done == rounds.len() {
                    last
                } else if done == 0 {
                    first
                } else {
                    &[]
                };
                self.stage(&rounds[..done], rounds.get(done), updates)
            }))
        };
        let stages = cut(&early, &late);
        let is_stale =
            |node: &Node| early.iter().any(|&(variable, _)| node.op == Op::Variable(variable));
        if stages[1..].iter().flat_map(|stage| &stage.nodes).any(is_stale) {
            cut(&[], &self.updates)
        } else {
            stages
        }
    }

    /// The stage that follows the rounds that are `done`, and gives the terms of the `next`.
    fn stage(&self, done: &[Vec<NodeId>], next: Option<&Vec<NodeId>>, updates: &[Update]) -> Self {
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
        let updates =
            Vec::from_iter(updates.iter().map(|&(variable, value)| (variable, values[value.0])));
        if let Some(round) = next {
            let terms = Vec::from_iter(round.iter().map(|&sum| {
                values[self.nodes[sum.0].operands[0].0]
                    .reshape(&[self.type_of(sum).element_count()])
            }));
            return graph.finish(&[Tensor::concat(&terms, 0)], &updates);
        }
        let outputs = Vec::from_iter(self.outputs.iter().map(|output| values[output.0]));
        graph.finish(&outputs, &updates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_is_made_early_unless_a_later_stage_reads_its_variable() {
        let graph = Graph::default();
        let (id, x) = (VariableId(0), graph.input(TensorType::new(DType::F32, [2])).exp());
        let state = graph.variable(id, &[2]);
        let updates_by_stage = |output| {
            let stages = graph.finish(&[output], &[(id, state + x)]).stages();
            Vec::from_iter(stages.iter().map(|stage| stage.updates.len()))
        };
        assert_eq!(updates_by_stage(x.all_reduce()), [1, 0]);
        assert_eq!(updates_by_stage(x.all_reduce() + state), [0, 1]);
        assert_eq!(updates_by_stage(x), [1]);
    }
}

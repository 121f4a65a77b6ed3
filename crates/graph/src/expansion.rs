//! Fused nodes as primitives, for an engine that has no kernel for them.

use std::collections::HashMap;

use crate::gradients::backpropagate;
use crate::random::apply_dropout;
use crate::{DType, Fused, Graph, Node, NodeId, Op, Program, Tensor, attention};

impl Program {
    /// The same program in primitives alone.
    #[must_use]
    pub fn expand(&self) -> Self {
        self.expand_unless(|_| false)
    }

    /// The same program in primitives, but for the fused nodes for which the engine has a kernel.
    ///
    /// `has_kernel` is asked about each [`Op::Fused`] and [`Op::FusedGradient`]. A node and its
    /// gradient stay whole only if it accepts both, since the gradient reads the inner values that
    /// the forward node leaves. An expanded gradient does that too. Only that of attention over a
    /// long row computes them again, since they would not fit in memory.
    #[must_use]
    pub fn expand_unless(&self, has_kernel: impl Fn(&Node) -> bool) -> Self {
        let mut expanded = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            match node.op {
                Op::Fused(_) => expanded[index] = !has_kernel(node),
                Op::FusedGradient(_) => expanded[forward_of(node).0] |= !has_kernel(node),
                _ => {}
            }
        }

        let graph = Graph::default();
        let mut values: Vec<Tensor<'_>> = Vec::with_capacity(self.nodes.len());
        // For each expanded forward node, the index of its first primitive.
        let mut starts = HashMap::new();
        // For each expanded gradient node, the gradient of each of the forward node's operands.
        let mut gradients: HashMap<NodeId, Vec<Option<Tensor<'_>>>> = HashMap::new();
        for (id, node) in (0..).map(NodeId).zip(&self.nodes) {
            let operands = Vec::from_iter(node.operands.iter().map(|operand| values[operand.0]));
            let value = match (&node.op, &operands[..]) {
                (&Op::Fused(fused), _) if expanded[id.0] => {
                    starts.insert(id, graph.node_count());
                    Some(primitives(fused, &operands))
                }
                (&Op::FusedGradient(fused), &[ref sources @ .., result, upstream])
                    if expanded[forward_of(node).0] =>
                {
                    let by_blocks = match fused {
                        Fused::Attention(node) => {
                            attention::gradients_by_blocks(node, sources, upstream)
                        }
                        _ => None,
                    };
                    let all = by_blocks.unwrap_or_else(|| {
                        backpropagate(starts[&forward_of(node)], result, upstream, sources)
                    });
                    gradients.entry(id).or_insert(all)[0]
                }
                (&Op::OperandGradient(position), _)
                    if gradients.contains_key(&node.operands[0]) =>
                {
                    gradients[&node.operands[0]][position]
                }
                (op, _) => Some(graph.record(op.clone(), &operands, node.result.clone())),
            };
            values
                .push(value.expect("a fused node's result depends on each of its float operands"));
        }
        let outputs = self.outputs.iter().map(|output| values[output.0].id()).collect();
        let updates =
            self.updates.iter().map(|&(variable, value)| (variable, values[value.0].id()));
        Self { inputs: self.inputs.clone(), ..graph.program(outputs, updates.collect()) }
    }
}

/// The forward node of an [`Op::FusedGradient`].
fn forward_of(gradient: &Node) -> NodeId {
    gradient.operands[gradient.operands.len() - 2]
}

/// The definition of each fused operation. Its gradient is derived from this.
fn primitives<'g>(fused: Fused, operands: &[Tensor<'g>]) -> Tensor<'g> {
    let random_key = || *operands.last_chunk().expect("the random key comes last");
    match fused {
        Fused::Attention(node) => attention::forward(node, operands),
        Fused::LayerNorm { epsilon, one_pass } => {
            let x = operands[0];
            let standardized =
                if one_pass { x.standardize_in_one_pass(epsilon) } else { x.standardize(epsilon) };
            let scaled = standardized * operands[1];
            operands.get(2).map_or(scaled, |&shift| scaled + shift)
        }
        Fused::Dropout(dropout) => {
            let (x, width) = (operands[0], operands[0].shape()[1]);
            let starts = operands[1] * width as f64;
            let index = starts.insert_axis(1) + x.graph().iota(DType::U32, width);
            apply_dropout(dropout, random_key(), index, x)
        }
        Fused::Activation(activation) => operands[0].activate_in_primitives(activation),
    }
}

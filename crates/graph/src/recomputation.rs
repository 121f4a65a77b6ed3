//! Recomputation (Chen et al. 2016): the backward pass derives a layer's inner values again from its
//! inputs, so that only one layer's are in memory at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Graph, NodeId, Op, Tensor};

/// The forward pass's values, as the backward pass reads them.
pub(crate) struct ForwardValues<'g> {
    graph: &'g Graph,
    /// The nodes that were last recorded again.
    layer: Range<usize>,
    /// Their copies, and the stand-ins for their inputs.
    copies: BTreeMap<NodeId, Tensor<'g>>,
}

impl<'g> ForwardValues<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, layer: 0..0, copies: BTreeMap::new() }
    }

    pub fn get(&self, id: NodeId) -> Tensor<'g> {
        self.copies.get(&id).copied().unwrap_or_else(|| self.graph.tensor(id))
    }

    /// The node that last computed this value: the original or its copy, and never a stand-in.
    pub fn computation_of(&self, id: NodeId) -> Tensor<'g> {
        if self.layer.contains(&id.0) { self.get(id) } else { self.graph.tensor(id) }
    }

    /// Records `layer` again, now that its result's gradient is known to be `upstream`.
    ///
    /// The copy's inputs are made to depend on `upstream`, or XLA would merge the copy with the
    /// original or run it as early. Not every backend keeps an optimization barrier that long, but
    /// none can know that an element is not NaN.
    pub fn recompute(&mut self, layer: Range<usize>, upstream: Tensor<'g>) {
        let element = upstream.first_element();
        let is_a_number = element.equal(element);
        let graph = self.graph;
        self.copies.clear();
        self.layer = layer.clone();
        for id in layer.map(NodeId) {
            let node = graph.node(id).clone();
            if node.operands.is_empty() {
                continue;
            }
            let operands = Vec::from_iter(node.operands.iter().map(|&operand| {
                *self.copies.entry(operand).or_insert_with(|| {
                    let value = graph.tensor(operand);
                    let is_fixed = matches!(
                        graph.node(operand).op,
                        Op::Variable(_) | Op::Constant(_) | Op::Iota
                    );
                    if is_fixed { value } else { is_a_number.select(value, value.constant(0.0)) }
                })
            }));
            self.copies.insert(id, graph.record(node.op, &operands, node.result));
        }
    }
}

//! The nodes of a program while it is recorded. [`Tensor`](crate::Tensor)'s operations add to them.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use diptych_ops::{Activation, Gate};

use crate::program::needed_by;
use crate::{DType, Node, NodeId, Op, Program, TensorType, VariableId};

/// A tensor program under construction.
#[derive(Debug, Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    inputs: RefCell<Vec<TensorType>>,
    variables: RefCell<BTreeMap<VariableId, NodeId>>,
    composites: RefCell<BTreeMap<NodeId, Composite>>,
    /// The runs of nodes that gradients record again, by their last node.
    recomputed: RefCell<BTreeMap<NodeId, Range<usize>>>,
}

/// A function of `input`, made of several primitives, whose gradient is known in closed form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Composite {
    pub input: NodeId,
    pub function: Function,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Softmax,
    Standardize { inverse_deviation: NodeId },
    GeluErf,
    Gated { activation: Activation, gate: Gate },
    Rotation { cos: NodeId, sin: NodeId },
}

impl Graph {
    pub(crate) fn push(&self, op: Op, operands: Vec<NodeId>, result: TensorType) -> NodeId {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node { op, operands, result });
        NodeId(nodes.len() - 1)
    }

    pub(crate) fn push_input(&self, tensor_type: TensorType) -> NodeId {
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(tensor_type.clone());
        self.push(Op::Input(inputs.len() - 1), Vec::new(), tensor_type)
    }

    /// The one node that reads `variable`.
    pub(crate) fn read(&self, variable: VariableId, shape: &[usize]) -> NodeId {
        let read =
            || self.push(Op::Variable(variable), Vec::new(), TensorType::new(DType::F32, shape));
        *self.variables.borrow_mut().entry(variable).or_insert_with(read)
    }

    /// The program with these roots, without the nodes that they do not need.
    pub(crate) fn program(
        &self,
        mut outputs: Vec<NodeId>,
        mut updates: Vec<(VariableId, NodeId)>,
    ) -> Program {
        let all_nodes = self.nodes.borrow();
        let roots = outputs.iter_mut().chain(updates.iter_mut().map(|(_, value)| value));
        let roots = Vec::from_iter(roots);
        let needed = needed_by(&all_nodes, roots.iter().map(|root| **root));

        let mut renumbered = vec![NodeId(0); all_nodes.len()];
        let mut nodes = Vec::with_capacity(all_nodes.len());
        for (index, node) in all_nodes.iter().enumerate().filter(|&(index, _)| needed[index]) {
            let is_empty = matches!(node.op, Op::Slice { .. }) && node.result.element_count() == 0;
            assert!(!is_empty, "an empty slice, {}, can only be joined to others", node.result);
            renumbered[index] = NodeId(nodes.len());
            let operands = node.operands.iter().map(|operand| renumbered[operand.0]).collect();
            nodes.push(Node { op: node.op.clone(), operands, result: node.result.clone() });
        }
        roots.into_iter().for_each(|root| *root = renumbered[root.0]);
        Program { nodes, inputs: self.inputs.borrow().clone(), outputs, updates }
    }

    /// A node, which must be dropped before another is recorded.
    pub(crate) fn node(&self, id: NodeId) -> Ref<'_, Node> {
        Ref::map(self.nodes.borrow(), |nodes| &nodes[id.0])
    }

    /// The type of a node's result, which must be dropped before another node is recorded.
    pub(crate) fn type_of(&self, id: NodeId) -> Ref<'_, TensorType> {
        Ref::map(self.node(id), |node| &node.result)
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.borrow().len()
    }

    /// Notes that `result` is the last node of `composite`.
    pub(crate) fn mark_composite(&self, result: NodeId, composite: Composite) {
        self.composites.borrow_mut().insert(result, composite);
    }

    pub(crate) fn composite(&self, result: NodeId) -> Option<Composite> {
        self.composites.borrow().get(&result).copied()
    }

    /// Notes that gradients should record the nodes from `first` to `last` again.
    pub(crate) fn mark_recomputed(&self, first: usize, last: NodeId) {
        self.recomputed.borrow_mut().insert(last, first..last.0 + 1);
    }

    pub(crate) fn recomputed_up_to(&self, last: NodeId) -> Option<Range<usize>> {
        self.recomputed.borrow().get(&last).cloned()
    }
}

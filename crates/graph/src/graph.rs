//! The recorder of tensor programs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use crate::functions::Composite;
use crate::{DType, Node, NodeId, Op, Program, Tensor, TensorType, VariableId};

/// A tensor program under construction.
#[derive(Debug, Default)]
pub struct Graph {
    nodes: RefCell<Vec<Node>>,
    inputs: RefCell<Vec<TensorType>>,
    variables: RefCell<HashMap<VariableId, NodeId>>,
    composites: RefCell<HashMap<NodeId, Composite>>,
    /// The runs of nodes that gradients record again, by their last node.
    recomputed: RefCell<HashMap<NodeId, Range<usize>>>,
}

impl Graph {
    /// Declares the next input of a launch.
    pub fn input(&self, tensor_type: TensorType) -> Tensor<'_> {
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(tensor_type.clone());
        self.record(Op::Input(inputs.len() - 1), &[], tensor_type)
    }

    /// The value of an f32 variable. Every call for one variable gives the same tensor.
    pub fn variable(&self, variable: VariableId, shape: &[usize]) -> Tensor<'_> {
        let read =
            || self.record(Op::Variable(variable), &[], TensorType::new(DType::F32, shape)).id();
        self.tensor(*self.variables.borrow_mut().entry(variable).or_insert_with(read))
    }

    /// A scalar constant.
    pub fn scalar(&self, dtype: DType, value: f64) -> Tensor<'_> {
        self.record(Op::Constant(value), &[], TensorType::new(dtype, []))
    }

    /// A tensor with one value throughout.
    pub fn filled(&self, tensor_type: &TensorType, value: f64) -> Tensor<'_> {
        self.scalar(tensor_type.dtype, value).broadcast_to(&tensor_type.shape)
    }

    /// The vector 0, 1, … `length` − 1.
    pub fn iota(&self, dtype: DType, length: usize) -> Tensor<'_> {
        self.record(Op::Iota, &[], TensorType::new(dtype, [length]))
    }

    /// The program that gives `outputs` and makes `updates`, without the nodes that neither needs.
    pub fn finish(&self, outputs: &[Tensor<'_>], updates: &[(VariableId, Tensor<'_>)]) -> Program {
        let all_nodes = self.nodes.borrow();
        let mut needed = vec![false; all_nodes.len()];
        for root in outputs.iter().chain(updates.iter().map(|(_, value)| value)) {
            needed[root.id().0] = true;
        }
        for (index, node) in all_nodes.iter().enumerate().rev() {
            if needed[index] {
                node.operands.iter().for_each(|operand| needed[operand.0] = true);
            }
        }

        let mut renumbered = vec![NodeId(0); all_nodes.len()];
        let mut nodes = Vec::new();
        for (index, node) in all_nodes.iter().enumerate().filter(|&(index, _)| needed[index]) {
            renumbered[index] = NodeId(nodes.len());
            let operands = node.operands.iter().map(|operand| renumbered[operand.0]).collect();
            nodes.push(Node { operands, ..node.clone() });
        }
        Program {
            nodes,
            inputs: self.inputs.borrow().clone(),
            outputs: outputs.iter().map(|output| renumbered[output.id().0]).collect(),
            updates: updates
                .iter()
                .map(|&(variable, value)| (variable, renumbered[value.id().0]))
                .collect(),
        }
    }

    pub(crate) fn record(&self, op: Op, operands: &[Tensor<'_>], result: TensorType) -> Tensor<'_> {
        assert!(
            operands.iter().all(|operand| std::ptr::eq(operand.graph(), self)),
            "{op:?} mixes two graphs"
        );
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node {
            op,
            operands: operands.iter().map(|operand| operand.id()).collect(),
            result,
        });
        self.tensor(NodeId(nodes.len() - 1))
    }

    pub(crate) fn tensor(&self, id: NodeId) -> Tensor<'_> {
        Tensor::new(self, id)
    }

    pub(crate) fn node(&self, id: NodeId) -> Node {
        self.nodes.borrow()[id.0].clone()
    }

    pub(crate) fn type_of(&self, id: NodeId) -> TensorType {
        self.nodes.borrow()[id.0].result.clone()
    }

    /// Notes that `result` ends a function whose gradient is known as a whole.
    pub(crate) fn mark_composite<'g>(
        &self,
        result: Tensor<'g>,
        composite: Composite,
    ) -> Tensor<'g> {
        self.composites.borrow_mut().insert(result.id(), composite);
        result
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.borrow().len()
    }

    /// Notes that gradients should record the nodes from `first` to `last` again.
    pub(crate) fn mark_recomputed(&self, first: usize, last: Tensor<'_>) {
        self.recomputed.borrow_mut().insert(last.id(), first..last.id().0 + 1);
    }

    pub(crate) fn recomputed_up_to(&self, last: NodeId) -> Option<Range<usize>> {
        self.recomputed.borrow().get(&last).cloned()
    }

    pub(crate) fn composite(&self, id: NodeId) -> Option<Composite> {
        self.composites.borrow().get(&id).copied()
    }
}

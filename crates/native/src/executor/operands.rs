//! What each node's kernel really reads, which may be less than its operands, or lie behind them.

use diptych_graph::{BinaryOp, DType, Fused, NodeId, Op, Program, Reduction};
use smallvec::{SmallVec, smallvec};

pub(super) struct Operands<'p> {
    program: &'p Program,
    /// How often each node is an operand, an output or a variable's new value.
    uses: Vec<u32>,
    needed: Vec<bool>,
}

impl<'p> Operands<'p> {
    pub fn of(program: &'p Program) -> Self {
        let count = program.nodes.len();
        let mut own = Self { program, uses: vec![0; count], needed: vec![false; count] };
        for root in program.outputs.iter().chain(program.updates.iter().map(|update| &update.1)) {
            own.uses[root.0] += 1;
            own.needed[root.0] = true;
        }
        program.nodes.iter().flat_map(|node| &node.operands).for_each(|id| own.uses[id.0] += 1);
        for id in (0..count).rev() {
            if own.needed[id] {
                own.read_by(NodeId(id)).iter().for_each(|operand| own.needed[operand.0] = true);
            }
        }
        own
    }

    /// Whether an output or an update depends on the node's value.
    pub fn is_needed(&self, id: NodeId) -> bool {
        self.needed[id.0]
    }

    /// The nodes whose values the node's kernel reads, in the order that it takes them.
    pub fn read_by(&self, id: NodeId) -> SmallVec<[NodeId; 8]> {
        let node = &self.program.nodes[id.0];
        if let Some(x) = self.squared(id) {
            return smallvec![x];
        }
        if let Some([variable, scatter]) = self.scatter_in_place(id) {
            return self.program.nodes[scatter.0]
                .operands
                .iter()
                .copied()
                .chain([variable])
                .collect();
        }
        match (&node.op, &node.operands[..]) {
            (Op::FusedGradient(Fused::Activation(_)), &[x, .., upstream]) => smallvec![x, upstream],
            (Op::FusedGradient(Fused::LayerNorm { .. }), &[x, scale, .., upstream]) => {
                smallvec![x, scale, upstream]
            }
            // Dropout's gradient is the same dropout of its result's.
            (Op::FusedGradient(Fused::Dropout(_)), &[_, numbers, first, second, _, upstream]) => {
                smallvec![upstream, numbers, first, second]
            }
            (_, operands) => operands.into(),
        }
    }

    /// If the node sums `x × x`, as a gradient's norm does, then x.
    pub fn squared(&self, id: NodeId) -> Option<NodeId> {
        let node = &self.program.nodes[id.0];
        let Op::Reduce { reduction: Reduction::Sum, .. } = node.op else { return None };
        let terms = &self.program.nodes[node.operands[0].0];
        match (&terms.op, &terms.operands[..], terms.result.dtype) {
            (Op::Binary(BinaryOp::Multiply), &[x, y], DType::F32) if x == y => Some(x),
            _ => None,
        }
    }

    /// If all that the program does with a variable is to add scattered rows to it in this node,
    /// then the variable's node and the scatter. Only those rows of it need be touched.
    pub fn scatter_in_place(&self, id: NodeId) -> Option<[NodeId; 2]> {
        let Program { nodes, updates, .. } = self.program;
        let (Op::Binary(BinaryOp::Add), &[old, rows]) =
            (&nodes[id.0].op, &nodes[id.0].operands[..])
        else {
            return None;
        };
        let (&Op::Variable(variable), Op::ScatterAdd) = (&nodes[old.0].op, &nodes[rows.0].op)
        else {
            return None;
        };
        let is_alone = self.uses[old.0] == 1 && self.uses[id.0] == 1;
        (is_alone && updates.contains(&(variable, id))).then_some([old, rows])
    }
}

//! A program as kernel calls over buffers.

use diptych_graph::{Attention, TensorType, VariableId};

use super::view::Axes;
use crate::kernels::elementwise::{Loop, Number};
use crate::kernels::reduce::Reduce;

/// All that a launch needs. No step writes a buffer that it also reads, unless it updates it in place.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub inputs: Vec<TensorType>,
    pub buffers: Vec<Buffer>,
    /// The bits of every constant.
    pub constants: Vec<u32>,
    /// The number of 32-bit words that the steps work in.
    pub arena_len: usize,
    pub steps: Vec<Step>,
    pub outputs: Vec<(Span, TensorType)>,
    /// The new values that no step could write in place. They are copied after the last one.
    pub late_updates: Vec<(VariableId, usize)>,
}

/// A row-major tensor's memory. An element takes 32 bits, unless it is a bf16.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub len: usize,
    pub is_bf16: bool,
    pub home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    /// None: the values live only in a loop's registers, or have yet to be given a place.
    Nowhere,
    Input(usize),
    Variable(VariableId),
    /// From this word of the plan's constants on.
    Constant(usize),
    /// From this word of the arena on.
    Arena(usize),
}

/// Neighbouring elements of a buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub buffer: usize,
    pub offset: usize,
    pub len: usize,
}

#[derive(Debug)]
pub(super) enum Step {
    /// A loop, which may take the sums of a product.
    Loop(Loop, Option<Factors>),
    /// Any other kernel, which overwrites all of its results unless it is a scatter.
    Call { kernel: Kernel, operands: Vec<Span>, results: Vec<usize> },
}

#[derive(Debug)]
pub(super) enum Kernel {
    Reduce(Reduce),
    /// Adds the first operand's rows to the result, at the second's indices.
    ScatterAdd(Number),
    /// The operands are the node's. The second result is the log-sum-exps, which its gradient needs.
    Attention {
        node: Attention,
        qkv_shape: Axes,
    },
    /// The forward step's operands are followed by its results, and by the first one's gradient.
    AttentionGradient {
        node: Attention,
        qkv_shape: Axes,
    },
    Norm {
        epsilon: f32,
    },
    /// The operands are x, the scale and the result's gradient.
    NormGradient {
        epsilon: f32,
    },
}

/// The operands of a product, whose other sizes are its loop's.
#[derive(Debug)]
pub(super) struct Factors {
    pub is_bf16: bool,
    pub depth: usize,
    pub operands: [Factor; 2],
}

/// See [`Lines`](crate::kernels::product::Lines).
#[derive(Clone, Copy, Debug)]
pub(super) struct Factor {
    pub span: Span,
    pub is_along_depth: bool,
    pub stride: usize,
    /// The distance from one of its matrices to the next.
    pub matrix_stride: usize,
}

impl Step {
    /// Calls `visit` with each buffer that the step reads.
    pub fn for_each_read(&self, mut visit: impl FnMut(usize)) {
        match self {
            Self::Loop(code, factors) => {
                for load in &code.loads {
                    visit(load.access.buffer);
                    load.lookup.iter().for_each(|lookup| visit(lookup.buffer));
                }
                let operands = factors.iter().flat_map(|factors| factors.operands);
                operands.for_each(|factor| visit(factor.span.buffer));
            }
            Self::Call { operands, .. } => operands.iter().for_each(|span| visit(span.buffer)),
        }
    }

    /// Calls `visit` with each buffer that the step writes.
    pub fn for_each_write(&self, mut visit: impl FnMut(usize)) {
        match self {
            Self::Loop(code, _) => code.stores.iter().for_each(|store| visit(store.access.buffer)),
            Self::Call { results, .. } => results.iter().copied().for_each(visit),
        }
    }
}

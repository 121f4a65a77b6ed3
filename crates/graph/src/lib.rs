//! Diptych's operations as tensor programs, with gradients.
//!
//! A [`Graph`] records [`Tensor`] operations and finishes as a [`Program`], which an [`Executor`]
//! runs. Gradients are derived here, because PJRT has none.
//!
//! Attention, norms, activations and dropout are [`Fused`] nodes of a program. An engine runs each with a kernel
//! of its own, or has [`Program::expand_unless`] turn it into primitives.
//!
//! A mismatch of shapes or types while recording is a fault of the calling code, and panics.

mod adapter;
mod array;
mod attention;
pub mod conformance;
mod coordinates;
mod error;
mod executor;
mod expansion;
mod fixed_shapes;
mod functions;
mod fused;
mod gradients;
mod graph;
mod launches;
mod lowering;
mod model;
mod packing;
mod positions;
mod program;
mod quick_exit;
mod random;
mod recomputation;
mod replicas;
mod rotary;
mod sizer;
mod stages;
mod tensor;
mod weights;

pub use adapter::Adapter;
pub use array::{Array, DType, Elements, TensorType};
pub use coordinates::{Coordinates, Origin};
pub use error::{Cause, EngineError, Error, reports_no_memory};
pub use executor::{Executor, PendingOutputs, PendingProgram, ProgramId};
pub use fused::{Attention, AttentionOperands, AttentionTest, Dropout, Fused};
pub use graph::Graph;
pub use lowering::{Activations, GraphOps, Precision};
pub use model::{CompileObserver, CompiledModel};
pub use packing::{PackedShape, PackedTokens, Packing, Place, Rows};
pub use program::{
    BinaryOp, Comparison, Node, NodeId, Op, Program, Reduction, UnaryOp, VariableId,
};
pub use quick_exit::{QuickExit, abandon_compiling};
pub use random::{RandomKey, split_mix};
pub use replicas::{Cluster, Replicas};
pub use sizer::Sizer;
pub use tensor::Tensor;
pub use weights::DeviceWeights;

//! Diptych's operations as tensor programs, with gradients.

mod array;
mod executor;
mod program;

pub use array::{Array, DType, Elements, TensorType};
pub use executor::{EngineError, Executor, PendingOutputs, ProgramId, VariableId};
pub use program::{BinaryOp, Comparison, Node, NodeId, Op, Program, Reduction, UnaryOp};

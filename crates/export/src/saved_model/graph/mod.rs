//! Builds the parts of a SavedModel. Nothing here knows what a text model is.
//!
//! A SavedModel says everything twice. Python rebuilds *objects*, whose methods are functions of a library. TensorFlow
//! Serving and the C API ignore those, and run a *session graph* that restores the variables and calls the same functions.

mod builder;
mod nest;
mod nodes;
mod parameters;
mod session;
mod trace;
mod value;

pub use builder::{Builder, ROOT};
pub use nest::{Call, Nest, Tensors};
pub use nodes::{Nodes, Object, Resource, Value};
pub use parameters::Parameter;
pub use trace::Trace;

/// The size of an axis that may differ from call to call.
pub const FREE: i64 = -1;

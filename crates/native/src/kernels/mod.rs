//! The arithmetic. Matrices are row-major slices, and work is shared over the current thread pool.

pub(crate) mod attention;
pub(crate) mod dense;
mod destination;
pub(crate) mod elementwise;
pub(crate) mod floats;
pub(crate) mod functions;
pub(crate) mod int8;
pub(crate) mod mask;
mod method;
pub(crate) mod norm;
pub(crate) mod pairs;
mod panels;
pub(crate) mod product;
pub(crate) mod reduce;
pub(crate) mod rows;
pub(crate) mod scatter;
mod shared_output;
mod tasks;
mod tile;
pub(crate) mod training_attention;

pub(crate) use destination::Epilogue;
pub use method::Method;

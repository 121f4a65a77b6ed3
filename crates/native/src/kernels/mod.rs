//! The arithmetic. Matrices are row-major slices, and work is shared over the current thread pool.

pub(crate) mod attention;
mod bf16;
pub(crate) mod dense;
pub(crate) mod elementwise;
pub(crate) mod floats;
pub(crate) mod functions;
pub(crate) mod int8;
pub(crate) mod layer_norm;
pub(crate) mod mask;
mod method;
mod multiply_add;
pub(crate) mod narrow;
pub(crate) mod norm;
pub(crate) mod pairs;
mod panels;
pub(crate) mod product;
pub(crate) mod reduce;
pub(crate) mod rows;
pub(crate) mod scatter;
mod shared_output;
mod submatrix;
mod tasks;
mod tile;
pub(crate) mod training_attention;
mod vnni;

pub use method::Method;
pub(crate) use method::Products;

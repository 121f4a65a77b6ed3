//! Diptych's operations as fused SIMD kernels for the CPU.
//!
//! [`NativeExecutor`] trains: it runs `graph` programs, gradients and optimizers included.
//!
//! [`NativeModel`] runs the forward pass alone. Its weights are packed once, at load. A batch is flat
//! tokens, so nothing is computed for padding. The order of every sum is fixed by the shapes of the
//! weights and the length of the token's own sequence. On one machine, a result is therefore the same
//! to the bit whatever else is in the batch and however many threads compute it.
#![allow(unsafe_code)]

mod arena;
mod bands;
mod buffer;
mod cache;
mod error;
mod executor;
mod formats;
mod kernels;
mod loading;
mod memo;
mod model;
mod packed_file;
mod pass;
mod prefetch;
mod simd;
#[cfg(test)]
mod tests;
mod threads;
mod vector;
mod weights;

pub use error::Error;
pub use executor::NativeExecutor;
pub use kernels::Method;
pub use model::NativeModel;
pub use packed_file::PackedCache;
pub use pass::{Pass, Tensor};

//! PyTorch's checkpoints, such as `pytorch_model.bin`, read as data.
//!
//! Such a file holds a pickle, which is a program for Python. Here its instructions only build plain values: the few
//! functions that make a dictionary of tensors are recognized by name, and any other name is refused.

mod container;
mod file;
mod machine;
mod state_dict;
mod tensor;
mod value;

pub use file::TorchFile;
pub use tensor::Tensor;

//! Moves arrays into and out of a session's runs.

use diptych_graph::{Array, DType, Elements, TensorType};
use tensorflow::{Code, FetchToken, Output, Result, SessionRunArgs, Status, Tensor};

/// An array in TensorFlow's own memory.
pub(crate) enum HostTensor {
    F32(Tensor<f32>),
    I32(Tensor<i32>),
    U32(Tensor<u32>),
}

impl HostTensor {
    pub fn new(array: Array) -> Self {
        match array.elements() {
            Elements::F32(values) => Self::F32(tensor_of(array.shape(), values)),
            Elements::I32(values) => Self::I32(tensor_of(array.shape(), values)),
            Elements::U32(values) => Self::U32(tensor_of(array.shape(), values)),
        }
    }

    pub fn feed<'a>(&'a self, placeholder: &Output, run: &mut SessionRunArgs<'a>) {
        let Output { operation, index } = placeholder;
        match self {
            Self::F32(tensor) => run.add_feed(operation, *index, tensor),
            Self::I32(tensor) => run.add_feed(operation, *index, tensor),
            Self::U32(tensor) => run.add_feed(operation, *index, tensor),
        }
    }
}

/// A tensor with a copy of `values`.
pub(crate) fn tensor_of<T: tensorflow::TensorType + Copy>(
    shape: &[usize],
    values: &[T],
) -> Tensor<T> {
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let mut tensor = Tensor::new(&shape);
    // An empty tensor has a null buffer, which must not become a slice.
    if !values.is_empty() {
        tensor.copy_from_slice(values);
    }
    tensor
}

/// Takes one result out of a finished run.
pub(crate) fn fetch(
    run: &mut SessionRunArgs<'_>,
    token: FetchToken,
    expected: &TensorType,
) -> Result<Array> {
    fn values<T: tensorflow::TensorType>(
        tensor: Tensor<T>,
        expected: &TensorType,
    ) -> Result<Vec<T>> {
        if !tensor.dims().iter().map(|&size| size as usize).eq(expected.shape.iter().copied()) {
            let cause = format!("a result has the shape {:?}, not {expected}", tensor.dims());
            return Err(Status::new_set_lossy(Code::Internal, &cause));
        }
        Ok(if expected.element_count() == 0 { Vec::new() } else { tensor.to_vec() })
    }
    let elements = match expected.dtype {
        DType::F32 => Elements::F32(values(run.fetch(token)?, expected)?),
        DType::I32 => Elements::I32(values(run.fetch(token)?, expected)?),
        DType::U32 => Elements::U32(values(run.fetch(token)?, expected)?),
        DType::Bf16 | DType::Bool => {
            let cause = format!("{expected} exists only inside a program");
            return Err(Status::new_set_lossy(Code::InvalidArgument, &cause));
        }
    };
    Ok(Array::new(expected.shape.clone(), elements))
}

//! The tensors that go into a SavedModel and come out of it.

use diptych_formats::saved_model::DataType;
use tensorflow::{FetchToken, Output, SessionRunArgs, Tensor, TensorType};

use crate::tensor::tensor_of;

/// A tensor of any of the usual types. One can be made only once TensorFlow has been opened.
pub struct Value(Typed);

macro_rules! types {
    ($($variant:ident($element:ty)),+) => {
        enum Typed {
            $($variant(Tensor<$element>)),+
        }

        impl Value {
            /// The size of each axis.
            pub fn shape(&self) -> Vec<usize> {
                let sizes = match &self.0 {
                    $(Typed::$variant(tensor) => tensor.dims()),+
                };
                sizes.iter().map(|&size| size as usize).collect()
            }

            pub(super) fn feed<'a>(&'a self, input: &Output, run: &mut SessionRunArgs<'a>) {
                match &self.0 {
                    $(Typed::$variant(tensor) => run.add_feed(&input.operation, input.index, tensor)),+
                }
            }

            pub(super) fn fetch(run: &mut SessionRunArgs<'_>, token: FetchToken, dtype: i32) -> Result<Self, String> {
                let fetched = match DataType::try_from(dtype) {
                    $(Ok(DataType::$variant) => run.fetch(token).map(Typed::$variant),)+
                    _ => return Err("its type is not supported".into()),
                };
                fetched.map(Self).map_err(|status| status.to_string())
            }
        }
    };
}

types!(Float(f32), Double(f64), Int32(i32), Int64(i64), Uint8(u8), Bool(bool), String(String));

impl Value {
    /// A vector of one or more strings.
    pub fn texts(texts: &[&str]) -> Self {
        assert!(!texts.is_empty(), "the binding cannot hold an empty tensor of strings");
        let mut tensor = Tensor::<String>::new(&[texts.len() as u64]);
        tensor.iter_mut().zip(texts).for_each(|(place, text)| place.push_str(text));
        Self(Typed::String(tensor))
    }

    /// Integers, in row-major order.
    pub fn ints(shape: &[usize], values: &[i32]) -> Self {
        Self(Typed::Int32(tensor_of(shape, values)))
    }

    /// The values in row-major order, unless they are strings.
    pub fn to_floats(&self) -> Option<Vec<f32>> {
        Some(match &self.0 {
            Typed::Float(tensor) => map(tensor, |value| value),
            Typed::Double(tensor) => map(tensor, |value| value as f32),
            Typed::Int32(tensor) => map(tensor, |value| value as f32),
            Typed::Int64(tensor) => map(tensor, |value| value as f32),
            Typed::Uint8(tensor) => map(tensor, f32::from),
            Typed::Bool(tensor) => map(tensor, f32::from),
            Typed::String(_) => return None,
        })
    }

    /// Our integers as the type that a model declares. Any other mismatch is left for TensorFlow to report.
    pub(super) fn widened_to(self, dtype: i32) -> Self {
        let (shape, Typed::Int32(tensor)) = (self.shape(), &self.0) else { return self };
        match DataType::try_from(dtype) {
            Ok(DataType::Int64) => Self(Typed::Int64(tensor_of(&shape, &map(tensor, i64::from)))),
            Ok(DataType::Float) => {
                Self(Typed::Float(tensor_of(&shape, &map(tensor, |value| value as f32))))
            }
            _ => self,
        }
    }
}

fn map<T: TensorType + Copy, U>(tensor: &Tensor<T>, convert: impl Fn(T) -> U) -> Vec<U> {
    // An empty tensor has a null buffer, which must not become a slice.
    if tensor.dims().contains(&0) {
        Vec::new()
    } else {
        tensor.iter().copied().map(convert).collect()
    }
}

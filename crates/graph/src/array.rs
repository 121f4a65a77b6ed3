//! Types of tensors, and tensors in host memory.

use std::fmt;

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    /// A 32-bit float.
    F32,
    /// A bfloat16, which exists only inside a program.
    Bf16,
    /// A signed integer, for ids.
    I32,
    /// An unsigned integer with wrapping arithmetic, for random bits.
    U32,
    /// A truth value, which exists only inside a program.
    Bool,
}

impl DType {
    /// Whether gradients flow through this type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::Bf16)
    }
}

/// An element type and a row-major shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// The element type.
    pub dtype: DType,
    /// The size of each axis; empty for a scalar.
    pub shape: Vec<usize>,
}

impl TensorType {
    /// A type with these elements and this shape.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{:?}", self.dtype, self.shape)
    }
}

/// The values of an [`Array`].
#[derive(Clone, Debug, PartialEq)]
pub enum Elements {
    /// 32-bit floats.
    F32(Vec<f32>),
    /// Signed integers.
    I32(Vec<i32>),
    /// Unsigned integers.
    U32(Vec<u32>),
}

/// A row-major tensor in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: Vec<usize>,
    elements: Elements,
}

impl Array {
    /// An array of `shape`, which must account for every element.
    pub fn new(shape: impl Into<Vec<usize>>, elements: Elements) -> Self {
        let array = Self { shape: shape.into(), elements };
        let expected = array.tensor_type().element_count() * size_of::<f32>();
        assert_eq!(array.bytes().len(), expected, "the elements do not fill {:?}", array.shape);
        array
    }

    /// An array of floats.
    pub fn f32(shape: impl Into<Vec<usize>>, values: Vec<f32>) -> Self {
        Self::new(shape, Elements::F32(values))
    }

    /// An array of signed integers.
    pub fn i32(shape: impl Into<Vec<usize>>, values: Vec<i32>) -> Self {
        Self::new(shape, Elements::I32(values))
    }

    /// An array of unsigned integers.
    pub fn u32(shape: impl Into<Vec<usize>>, values: Vec<u32>) -> Self {
        Self::new(shape, Elements::U32(values))
    }

    /// An array of zeros, unless the type exists only inside programs.
    pub fn zeros(tensor_type: &TensorType) -> Option<Self> {
        let count = tensor_type.element_count();
        let elements = match tensor_type.dtype {
            DType::F32 => Elements::F32(vec![0.0; count]),
            DType::I32 => Elements::I32(vec![0; count]),
            DType::U32 => Elements::U32(vec![0; count]),
            DType::Bf16 | DType::Bool => return None,
        };
        Some(Self::new(tensor_type.shape.clone(), elements))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type and shape.
    pub fn tensor_type(&self) -> TensorType {
        let dtype = match self.elements {
            Elements::F32(_) => DType::F32,
            Elements::I32(_) => DType::I32,
            Elements::U32(_) => DType::U32,
        };
        TensorType::new(dtype, self.shape.clone())
    }

    /// The values.
    pub fn elements(&self) -> &Elements {
        &self.elements
    }

    /// The values, if they are floats.
    pub fn into_f32(self) -> Option<Vec<f32>> {
        match self.elements {
            Elements::F32(values) => Some(values),
            Elements::I32(_) | Elements::U32(_) => None,
        }
    }

    /// The values in the host's byte order.
    pub fn bytes(&self) -> &[u8] {
        match &self.elements {
            Elements::F32(values) => bytemuck::cast_slice(values),
            Elements::I32(values) => bytemuck::cast_slice(values),
            Elements::U32(values) => bytemuck::cast_slice(values),
        }
    }

    /// The values in the host's byte order, for an engine to fill.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.elements {
            Elements::F32(values) => bytemuck::cast_slice_mut(values),
            Elements::I32(values) => bytemuck::cast_slice_mut(values),
            Elements::U32(values) => bytemuck::cast_slice_mut(values),
        }
    }
}

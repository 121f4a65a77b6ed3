//! The types of the values in a checkpoint.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

/// The type of a tensor's values, as far as a weight can have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    /// IEEE 754's binary16.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE 754's binary32.
    F32,
    /// IEEE 754's binary64.
    F64,
    /// Any other, such as an integer or a string.
    Other,
}

impl ElementType {
    /// The bytes in one value of a floating-point type.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::F16 | Self::BF16 => Some(2),
            Self::F32 => Some(4),
            Self::F64 => Some(8),
            Self::Other => None,
        }
    }

    /// The values in little-endian `bytes`, if this is a floating-point type.
    pub fn to_f32(self, bytes: &[u8]) -> Option<Vec<f32>> {
        let bits = || aligned::<u16>(bytes);
        match self {
            Self::F16 => Some(bits().reinterpret_cast::<f16>().to_f32_vec()),
            Self::BF16 => Some(bits().reinterpret_cast::<bf16>().to_f32_vec()),
            Self::F32 => Some(aligned(bytes)),
            Self::F64 => Some(
                bytes.as_chunks().0.iter().map(|value| f64::from_le_bytes(*value) as f32).collect(),
            ),
            Self::Other => None,
        }
    }
}

/// Copies in bulk, which is fast even in a debug build.
fn aligned<T: bytemuck::Pod>(bytes: &[u8]) -> Vec<T> {
    let mut values = vec![T::zeroed(); bytes.len() / size_of::<T>()];
    let target: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    target.copy_from_slice(&bytes[..target.len()]);
    values
}

/// The transpose of a row-major matrix whose rows have this `width`.
pub fn transpose(rows: &[f32], width: usize) -> Vec<f32> {
    (0..width).flat_map(|column| rows.iter().skip(column).step_by(width).copied()).collect()
}

/// The number of values in a tensor of this shape, unless that overflows.
pub(crate) fn count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size))
}

//! Vectors as an index saves them: of length 1, in little-endian half precision. A dot product is then a cosine.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::error::{Error, Result};

pub(crate) const BYTES_FOR_A_VALUE: usize = size_of::<f16>();
/// Independent sums, which the compiler keeps in SIMD registers.
const LANES: usize = 16;

/// `vector` scaled to length 1. One of zeros stays as it is.
pub(crate) fn normalized(vector: &[f32]) -> Result<Vec<f32>> {
    let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if !length.is_finite() {
        return Err(Error::NotFinite { model: "embedder" });
    }
    let length = length.max(f64::MIN_POSITIVE);
    Ok(vector.iter().map(|&value| (f64::from(value) / length) as f32).collect())
}

pub(crate) fn to_bytes(vector: &[f32]) -> Result<Vec<u8>> {
    let values = normalized(vector)?.into_iter();
    Ok(values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect())
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

/// Room to turn one saved vector after another back into f32.
pub(crate) struct Widener {
    bits: Vec<u16>,
    values: Vec<f32>,
}

impl Widener {
    pub fn new(dimensions: usize) -> Self {
        Self { bits: vec![0; dimensions], values: vec![0.0; dimensions] }
    }

    pub fn widen(&mut self, bytes: &[u8]) -> &[f32] {
        for (bits, bytes) in self.bits.iter_mut().zip(bytes.as_chunks().0) {
            *bits = u16::from_le_bytes(*bytes);
        }
        self.bits.reinterpret_cast::<f16>().convert_to_f32_slice(&mut self.values);
        &self.values
    }
}

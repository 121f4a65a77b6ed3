//! Dropout masks: the hash of `diptych_graph`'s expansion, a vector at a time.

use pulp::Simd;

use crate::vector::{MAX_LANES, Vector};

/// One dropout mask, as a function of each element's index.
#[derive(Clone, Copy)]
pub(crate) struct Mask {
    /// The words of the random key, with this mask's salts mixed in.
    words: [u32; 2],
    /// An element whose hash is below this is dropped.
    threshold: u32,
    /// The factor on the elements that are kept.
    pub scale: f32,
}

impl Mask {
    pub fn new(rate: f32, salts: [u32; 2], words: [u32; 2]) -> Self {
        let rate = f64::from(rate);
        Self {
            words: [words[0] ^ salts[0], words[1] ^ salts[1]],
            threshold: (rate * 2f64.powi(32)) as u32,
            scale: (1.0 / (1.0 - rate)) as f32,
        }
    }

    /// `x`, with zeros in the dropped lanes. The caller applies [`Self::scale`].
    #[inline(always)]
    pub fn keep<S: Simd>(self, simd: S, indices: S::u32s, x: Vector<S>) -> Vector<S> {
        let bits = simd.xor_u32s(indices, simd.splat_u32s(self.words[0]));
        let bits = simd.add_u32s(mix(simd, bits, 16, 0x85eb_ca6b), simd.splat_u32s(self.words[1]));
        let bits = mix(simd, bits, 13, 0xc2b2_ae35);
        let is_dropped = simd.less_than_u32s(bits, simd.splat_u32s(self.threshold));
        Vector::from_bits(simd, simd.select_u32s(is_dropped, simd.splat_u32s(0), x.bits()))
    }
}

/// The indices from `first` on, one in each lane. They wrap around.
#[inline(always)]
pub(crate) fn indices_from<S: Simd>(simd: S, first: u32) -> S::u32s {
    const STEPS: [u32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    let steps = Vector::load(simd, bytemuck::cast_slice(&STEPS)).bits();
    simd.add_u32s(steps, simd.splat_u32s(first))
}

#[inline(always)]
fn mix<S: Simd>(simd: S, bits: S::u32s, shift: u32, factor: u32) -> S::u32s {
    let folded = simd.xor_u32s(bits, simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(shift)));
    simd.mul_u32s(folded, simd.splat_u32s(factor))
}

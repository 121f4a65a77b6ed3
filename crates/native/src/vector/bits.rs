//! Vectors whose lanes are taken as bits: integers, bf16 values and packed words.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

#[cfg(target_arch = "x86_64")]
use bytemuck::cast;
use pulp::Simd;

use super::{MAX_LANES, Vector};

impl<S: Simd> Vector<S> {
    /// The vector whose lanes have these upper 16 bits, and zeros below them.
    #[inline(always)]
    pub fn from_upper_halves(simd: S, halves: [u16; MAX_LANES]) -> Self {
        #[cfg(target_arch = "x86_64")]
        if Self::IS_AVX512 {
            // SAFETY: vectors of this width prove that the processor has AVX-512.
            let bits = unsafe { _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(halves))) };
            return Self::from_bits(simd, cast(bits));
        }
        let mut lanes = [0.0; MAX_LANES];
        for (lane, half) in lanes.iter_mut().zip(halves) {
            *lane = f32::from_bits(u32::from(half) << 16);
        }
        Self::load(simd, &lanes)
    }

    /// The upper 16 bits of each lane.
    #[inline(always)]
    pub fn upper_halves(self) -> [u16; MAX_LANES] {
        #[cfg(target_arch = "x86_64")]
        if Self::IS_AVX512 {
            // SAFETY: vectors of this width prove that the processor has AVX-512.
            return cast(unsafe {
                _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(cast(self.lanes)))
            });
        }
        let (mut lanes, mut halves) = ([0.0; MAX_LANES], [0; MAX_LANES]);
        self.store(&mut lanes);
        for (half, lane) in halves.iter_mut().zip(lanes) {
            *half = (lane.to_bits() >> 16) as u16;
        }
        halves
    }

    /// Whether both vectors have the same bits.
    #[inline(always)]
    pub fn is_identical(self, other: Self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if Self::IS_AVX512 {
            // SAFETY: vectors of this width prove that the processor has AVX-512.
            return unsafe { _mm512_cmpneq_epi32_mask(cast(self.lanes), cast(other.lanes)) } == 0;
        }
        let differences = [self.simd.xor_u32s(self.bits(), other.bits())];
        bytemuck::cast_slice::<_, u32>(&differences).iter().fold(0, |any, lane| any | lane) == 0
    }

    /// The nearest values that a bf16 can hold, with ties to even. A NaN stays one.
    #[inline(always)]
    pub fn round_to_bf16(self) -> Self {
        let (simd, bits) = (self.simd, self.bits());
        let upper = simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(16));
        let half = simd.add_u32s(simd.and_u32s(upper, simd.splat_u32s(1)), simd.splat_u32s(0x7fff));
        let rounded = simd.and_u32s(simd.add_u32s(bits, half), simd.splat_u32s(0xffff_0000));
        let is_number = simd.equal_f32s(self.lanes, self.lanes);
        Self::from_bits(simd, simd.select_u32s(is_number, rounded, simd.splat_u32s(0x7fc0_0000)))
    }

    #[inline(always)]
    pub fn keep_bits(self, mask: u32) -> Self {
        self.with_bits(self.simd.and_u32s(self.bits(), self.simd.splat_u32s(mask)))
    }

    #[inline(always)]
    pub fn or_bits(self, other: Self) -> Self {
        self.with_bits(self.simd.or_u32s(self.bits(), other.bits()))
    }

    #[inline(always)]
    pub fn shift_left(self, bits: u32) -> Self {
        self.with_bits(self.simd.wrapping_dyn_shl_u32s(self.bits(), self.simd.splat_u32s(bits)))
    }

    #[inline(always)]
    pub fn shift_right(self, bits: u32) -> Self {
        self.with_bits(self.simd.wrapping_dyn_shr_u32s(self.bits(), self.simd.splat_u32s(bits)))
    }

    /// The lower 16 bits of each lane, below those of the same lane of `second`.
    #[inline(always)]
    pub fn zip_low_halves(self, second: Self) -> Self {
        self.keep_bits(0xffff).or_bits(second.shift_left(16))
    }

    /// The values of lanes that hold signed integers.
    #[inline(always)]
    pub fn of_integers(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: vectors of each width prove that the processor has the instructions for it.
        unsafe {
            match Self::LANES {
                16 => return self.with_bits(cast(_mm512_cvtepi32_ps(cast(self.lanes)))),
                8 => return self.with_bits(cast(_mm256_cvtepi32_ps(cast(self.lanes)))),
                _ => {}
            }
        }
        self.lanewise(self, |bits, _| (bits.cast_signed() as f32).to_bits())
    }

    /// The lowest 8 bits of each lane.
    #[inline(always)]
    pub fn low_bytes(self) -> [u8; MAX_LANES] {
        #[cfg(target_arch = "x86_64")]
        if Self::IS_AVX512 {
            // SAFETY: vectors of this width prove that the processor has AVX-512.
            return cast(unsafe { _mm512_cvtepi32_epi8(cast(self.lanes)) });
        }
        let (lanes, mut bytes) = ([self.bits()], [0; MAX_LANES]);
        for (byte, lane) in bytes.iter_mut().zip(bytemuck::cast_slice::<_, u32>(&lanes)) {
            *byte = *lane as u8;
        }
        bytes
    }

    /// In each lane, the greater of a magnitude and that of `other`. Unlike [`Self::max`], it keeps a NaN.
    #[inline(always)]
    pub fn max_magnitude(self, other: Self) -> Self {
        // Magnitudes have the order of their bits, in which a NaN is the greatest.
        self.with_bits(self.simd.max_u32s(self.bits(), other.abs().bits()))
    }

    /// The lane whose bits are the greatest unsigned integer.
    #[inline(always)]
    pub fn greatest_bits(self) -> f32 {
        #[cfg(target_arch = "x86_64")]
        if Self::IS_AVX512 {
            // SAFETY: vectors of this width prove that the processor has AVX-512.
            return f32::from_bits(unsafe { _mm512_reduce_max_epu32(cast(self.lanes)) });
        }
        let lanes = [self.bits()];
        f32::from_bits(bytemuck::cast_slice(&lanes).iter().copied().fold(0, u32::max))
    }

    /// The greatest magnitude among `values`, or a NaN if they have one.
    #[inline(always)]
    pub fn greatest_magnitude(simd: S, values: &[f32]) -> f32 {
        let whole = values.chunks_exact(Self::LANES);
        let mut greatest = Self::load(simd, whole.remainder()).abs();
        for values in whole {
            greatest = greatest.max_magnitude(Self::load(simd, values));
        }
        greatest.greatest_bits()
    }
}

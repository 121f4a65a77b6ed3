//! What the 32 bits of a lane hold in a product's operands: one f32, or two bf16 values.

use pulp::Simd;

use crate::simd::InstructionSet;
use crate::vector::Vector;

/// A format of words. Slices and vectors of f32 carry the words of either.
pub(super) trait Words: Copy {
    /// The values in a word, which are consecutive steps of a product's depth.
    const VALUES: usize;

    /// Adds to each lane of `sum` the products of the values in that lane of `a` and `b`.
    fn accumulate<S: Simd>(self, simd: S, sum: Vector<S>, a: Vector<S>, b: Vector<S>) -> Vector<S>;

    /// Two vectors rounded to bf16: all of the first, and then all of the second.
    fn narrow<S: Simd>(self, _: S, _: [Vector<S>; 2]) -> Vector<S> {
        unreachable!("only pairs are narrowed")
    }

    /// What [`Self::narrow`] gave, with the two values of each lane in one word.
    fn interleave<S: Simd>(self, _: S, _: Vector<S>) -> Vector<S> {
        unreachable!("only pairs are interleaved")
    }

    /// Whether the instruction set has these words. It saves compiling kernels for the others.
    #[inline(always)]
    fn exist_in<S: Simd>() -> bool {
        Self::VALUES == 1 || Vector::<S>::PINS_SUMS
    }
}

#[derive(Clone, Copy)]
pub(super) struct Singles;

impl Words for Singles {
    const VALUES: usize = 1;

    #[inline(always)]
    fn accumulate<S: Simd>(self, _: S, sum: Vector<S>, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        sum.accumulate(a, b)
    }
}

/// Holding one proves that this processor has AVX512-BF16.
#[derive(Clone, Copy)]
pub(super) struct Bf16Pairs(());

impl Bf16Pairs {
    pub fn detect(set: InstructionSet) -> Option<Self> {
        match set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => is_x86_feature_detected!("avx512bf16").then_some(Self(())),
            _ => None,
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Words for Bf16Pairs {
    const VALUES: usize = 2;

    fn accumulate<S: Simd>(self, _: S, _: Vector<S>, _: Vector<S>, _: Vector<S>) -> Vector<S> {
        unreachable!("only x86 has AVX512-BF16")
    }
}

/// These are in assembly because pulp's AVX-512 code is compiled without BF16, and so could not
/// inline the intrinsics.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::{__m512i, _mm512_permutexvar_epi16};

    use bytemuck::cast;
    use pulp::Simd;

    use super::{Bf16Pairs, Words};
    use crate::vector::Vector;

    impl Words for Bf16Pairs {
        const VALUES: usize = 2;

        #[inline(always)]
        fn accumulate<S: Simd>(
            self,
            simd: S,
            sum: Vector<S>,
            a: Vector<S>,
            b: Vector<S>,
        ) -> Vector<S> {
            // SAFETY: `self` proves that the processor has the instruction.
            let words = unsafe { dot(cast(sum.bits()), cast(a.bits()), cast(b.bits())) };
            Vector::from_bits(simd, cast(words))
        }

        #[inline(always)]
        fn narrow<S: Simd>(self, simd: S, [first, second]: [Vector<S>; 2]) -> Vector<S> {
            // SAFETY: `self` proves that the processor has the instruction.
            Vector::from_bits(
                simd,
                cast(unsafe { narrow(cast(first.bits()), cast(second.bits())) }),
            )
        }

        #[inline(always)]
        fn interleave<S: Simd>(self, simd: S, halves: Vector<S>) -> Vector<S> {
            let order: [u16; 32] = std::array::from_fn(|at| (at / 2 + at % 2 * 16) as u16);
            // SAFETY: `self` proves that the processor has AVX-512.
            let words = unsafe { _mm512_permutexvar_epi16(cast(order), cast(halves.bits())) };
            Vector::from_bits(simd, cast(words))
        }
    }

    /// # Safety
    ///
    /// The processor must have AVX512-BF16.
    #[target_feature(enable = "avx512f")]
    #[inline]
    unsafe fn dot(mut sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: the instruction touches only these registers. Not saying so keeps loads from crossing it.
        unsafe {
            asm!(
                "vdpbf16ps {}, {}, {}",
                inout(zmm_reg) sum,
                in(zmm_reg) a,
                in(zmm_reg) b,
                options(nostack, preserves_flags),
            );
        }
        sum
    }

    /// # Safety
    ///
    /// The processor must have AVX512-BF16.
    #[target_feature(enable = "avx512f")]
    #[inline]
    unsafe fn narrow(first: __m512i, second: __m512i) -> __m512i {
        let halves;
        // SAFETY: the instruction touches only these registers.
        unsafe {
            asm!(
                "vcvtne2ps2bf16 {}, {}, {}",
                lateout(zmm_reg) halves,
                in(zmm_reg) second,
                in(zmm_reg) first,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        halves
    }
}

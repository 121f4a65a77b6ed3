//! AVX512-BF16, which multiplies the two bf16 values in each 32-bit lane and adds both to an f32.

use pulp::{Simd, WithSimd};

use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Proof that this processor has AVX512-BF16.
#[derive(Clone, Copy)]
pub(crate) struct PairSet(Proof);

#[cfg(target_arch = "x86_64")]
type Proof = pulp::x86::V4;
#[cfg(not(target_arch = "x86_64"))]
type Proof = std::convert::Infallible;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::{__m512, _mm512_permutexvar_epi16};

    use bytemuck::cast;

    use super::{InstructionSet, PairSet, Simd, Vector, WithSimd};

    /// The methods on vectors take only AVX-512's, as [`PairSet::run`] gives them.
    impl PairSet {
        /// The instructions, if they go with `set` on this processor.
        pub fn of(set: InstructionSet) -> Option<Self> {
            let InstructionSet::Avx512(simd) = set else { return None };
            is_x86_feature_detected!("avx512bf16").then_some(Self(simd))
        }

        pub fn instruction_set(self) -> InstructionSet {
            InstructionSet::Avx512(self.0)
        }

        /// [`InstructionSet::run`], which compiles `op` for AVX-512 alone.
        #[inline(never)]
        pub fn run<Op: WithSimd>(self, op: Op) -> Op::Output {
            Simd::vectorize(self.0, op)
        }

        /// `sums` plus the products of each lane's pairs, in `sums`' own register and in program order.
        #[inline(always)]
        pub fn accumulate<S: Simd>(self, sums: Vector<S>, a: Vector<S>, b: Vector<S>) -> Vector<S> {
            // SAFETY: `self` proves that the processor has the instruction.
            let all = unsafe { accumulate(cast(sums.bits()), cast(a.bits()), cast(b.bits())) };
            sums.with_bits(cast(all))
        }

        /// The values of `first` and then of `second`, rounded to bf16, so that neighbours share a lane.
        #[inline(always)]
        pub fn join<S: Simd>(self, first: Vector<S>, second: Vector<S>) -> Vector<S> {
            // SAFETY: `self` proves that the processor has the instruction.
            first.with_bits(cast(unsafe { narrow(cast(first.bits()), cast(second.bits())) }))
        }

        /// Each lane of `first` paired with the same lane of `second`, rounded to bf16.
        #[inline(always)]
        pub fn zip<S: Simd>(self, first: Vector<S>, second: Vector<S>) -> Vector<S> {
            let order: [u16; 32] = std::array::from_fn(|at| (at / 2 + at % 2 * 16) as u16);
            let joined = cast(self.join(first, second).bits());
            // SAFETY: `self` proves that the processor has AVX-512.
            first.with_bits(cast(unsafe { _mm512_permutexvar_epi16(cast(order), joined) }))
        }
    }

    // Intrinsics would not be inlined into pulp's functions, which do not enable AVX512-BF16.

    /// # Safety
    ///
    /// The processor must have AVX512-BF16.
    #[target_feature(enable = "avx512f")]
    #[inline]
    unsafe fn accumulate(mut sums: __m512, a: __m512, b: __m512) -> __m512 {
        // SAFETY: the instruction touches only these registers. Not saying so keeps loads from crossing it.
        unsafe {
            asm!(
                "vdpbf16ps {}, {}, {}",
                inout(zmm_reg) sums,
                in(zmm_reg) a,
                in(zmm_reg) b,
                options(nostack, preserves_flags),
            );
        }
        sums
    }

    /// # Safety
    ///
    /// The processor must have AVX512-BF16.
    #[target_feature(enable = "avx512f")]
    #[inline]
    unsafe fn narrow(low: __m512, high: __m512) -> __m512 {
        let both;
        // SAFETY: the instruction touches only these registers.
        unsafe {
            asm!(
                "vcvtne2ps2bf16 {}, {}, {}",
                lateout(zmm_reg) both,
                in(zmm_reg) high,
                in(zmm_reg) low,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        both
    }
}

/// No other processor has the instructions, so no `PairSet` exists there.
#[cfg(not(target_arch = "x86_64"))]
impl PairSet {
    pub fn of(_: InstructionSet) -> Option<Self> {
        None
    }

    pub fn instruction_set(self) -> InstructionSet {
        match self.0 {}
    }

    pub fn run<Op: WithSimd>(self, _: Op) -> Op::Output {
        match self.0 {}
    }

    pub fn accumulate<S: Simd>(self, _: Vector<S>, _: Vector<S>, _: Vector<S>) -> Vector<S> {
        match self.0 {}
    }

    pub fn join<S: Simd>(self, _: Vector<S>, _: Vector<S>) -> Vector<S> {
        match self.0 {}
    }

    pub fn zip<S: Simd>(self, _: Vector<S>, _: Vector<S>) -> Vector<S> {
        match self.0 {}
    }
}

//! The choice of instruction set.

use pulp::{Simd, WithSimd};

/// An instruction set. Holding one proves that this processor has it.
#[derive(Clone, Copy)]
pub(crate) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    /// Arrays of four, which the compiler maps to whatever the target always has.
    Plain,
}

impl InstructionSet {
    /// Every set that this processor has, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
            Some(Self::Plain),
        ];
        sets.into_iter().flatten()
    }

    pub fn name(self) -> &'static str {
        self.properties().0
    }

    /// The `f32` values in a vector.
    #[inline]
    pub fn lanes(self) -> usize {
        self.properties().1
    }

    /// The number of vector registers.
    #[inline]
    pub fn registers(self) -> usize {
        self.properties().2
    }

    #[inline]
    fn properties(self) -> (&'static str, usize, usize) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => ("AVX-512", pulp::x86::V4::F32_LANES, 32),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => ("AVX2", pulp::x86::V3::F32_LANES, 16),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => ("NEON", pulp::aarch64::Neon::F32_LANES, 32),
            Self::Plain => ("plain", pulp::Scalar128b::F32_LANES, 16),
        }
    }

    /// Runs `op` with this set's instructions.
    ///
    /// Only inlined code gets them, so `with_simd` and all the vector code that it calls must be
    /// `#[inline(always)]`.
    #[inline(never)]
    pub fn run<Op: WithSimd>(self, op: Op) -> Op::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => Simd::vectorize(simd, op),
            Self::Plain => Simd::vectorize(pulp::Scalar128b, op),
        }
    }
}

//! VNNI, which multiplies the small integers in each 32-bit lane and adds the products to it.

use pulp::Simd;

use super::multiply_add::MultiplyAdd;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Proof that this processor has VNNI for the vectors of an instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Vnni(InstructionSet);

impl Vnni {
    /// The instructions, if they go with `set` on this processor.
    pub fn of(set: InstructionSet) -> Option<Self> {
        let is_there = match set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => is_x86_feature_detected!("avx512vnni"),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => is_x86_feature_detected!("avxvnni"),
            _ => false,
        };
        is_there.then_some(Self(set))
    }
}

/// Words of four bytes: unsigned on the left, and signed on the right.
#[derive(Clone, Copy)]
pub(super) struct Bytes(pub Vnni);

/// Words of two signed 16-bit integers.
#[derive(Clone, Copy)]
pub(super) struct Shorts(pub Vnni);

/// Defines the function for an instruction, and the [`MultiplyAdd`] that repeats it.
///
/// Intrinsics would not be inlined into pulp's functions, which do not enable VNNI. The assembly
/// does not claim to leave memory alone, which keeps loads from crossing it and sums in place.
macro_rules! instruction {
    ($operands:ty, $name:ident, $mnemonic:literal) => {
        /// # Safety
        ///
        /// The processor must have VNNI for the vectors of `S`.
        #[inline(always)]
        pub(super) unsafe fn $name<S: Simd>(
            sums: Vector<S>,
            left: Vector<S>,
            right: Vector<S>,
        ) -> Vector<S> {
            #[cfg(target_arch = "x86_64")]
            {
                instruction!(sums, left, right: 16, __m512i, zmm_reg, "avx512f", $mnemonic);
                instruction!(sums, left, right: 8, __m256i, ymm_reg, "avx2", "{{vex}} ", $mnemonic);
            }
            let _ = (sums, left, right);
            unreachable!("VNNI has no vectors of {} lanes", S::F32_LANES)
        }

        impl MultiplyAdd for $operands {
            fn set(self) -> InstructionSet {
                self.0.0
            }

            #[inline(always)]
            fn accumulate<S: Simd>(self, sums: Vector<S>, a: Vector<S>, b: Vector<S>) -> Vector<S> {
                // SAFETY: `self` proves that the processor has the instruction for its set's vectors.
                unsafe { $name(sums, a, b) }
            }
        }
    };
    ($sums:ident, $left:ident, $right:ident: $lanes:literal, $vector:ident, $register:ident, $feature:literal, $($mnemonic:literal),+) => {
        if S::F32_LANES == $lanes {
            use std::arch::x86_64::$vector;

            #[target_feature(enable = $feature)]
            #[inline]
            unsafe fn add(mut sums: $vector, left: $vector, right: $vector) -> $vector {
                // SAFETY: the caller vouches for the instruction, which touches only these registers.
                unsafe {
                    std::arch::asm!(
                        concat!($($mnemonic),+, " {}, {}, {}"),
                        inout($register) sums,
                        in($register) left,
                        in($register) right,
                        options(nostack, preserves_flags),
                    );
                }
                sums
            }
            let (sums, left, right) = ($sums.bits(), $left.bits(), $right.bits());
            // SAFETY: the caller vouches for the instruction.
            let sums = unsafe { add(bytemuck::cast(sums), bytemuck::cast(left), bytemuck::cast(right)) };
            return $sums.with_bits(bytemuck::cast(sums));
        }
    };
}

instruction!(Bytes, add_byte_products, "vpdpbusd");
instruction!(Shorts, add_short_products, "vpdpwssd");

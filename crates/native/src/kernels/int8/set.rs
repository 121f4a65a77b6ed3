//! The choice of instructions for products of bytes.

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::kernel::Kernel;
use super::tile::{self, Tile};
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::kernels::vnni::Vnni;
use crate::simd::InstructionSet;

/// Instructions for products of bytes. Holding one proves that this processor has them.
#[derive(Clone, Copy)]
pub(crate) struct ByteSet(&'static Kernel);

static PORTABLE: Kernel = Kernel::new(2, 8, tile::portable);

impl ByteSet {
    /// The byte instructions that go with `set` on this processor, the fastest first.
    pub fn available(set: InstructionSet) -> impl Iterator<Item = Self> {
        let kernels = match set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => {
                [Vnni::of(set).map(|_| &x86::AVX512_VNNI), Some(&x86::AVX512)]
            }
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => [Vnni::of(set).map(|_| &x86::AVX_VNNI), Some(&x86::AVX2)],
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon(_) => [
                std::arch::is_aarch64_feature_detected!("i8mm").then_some(&arm::I8MM),
                std::arch::is_aarch64_feature_detected!("dotprod").then_some(&arm::DOTPROD),
            ],
            InstructionSet::Plain => [None, None],
        };
        let portable = kernels.iter().all(Option::is_none).then_some(&PORTABLE);
        kernels.into_iter().flatten().chain(portable).map(Self)
    }

    pub fn extension(self) -> Option<&'static str> {
        self.0.extension
    }

    pub fn is_portable(self) -> bool {
        std::ptr::eq(self.0, &PORTABLE)
    }

    pub fn has_short_sums(self) -> bool {
        self.0.has_short_sums
    }

    /// VNNI for `set`, which these instructions go with, if they use it.
    pub fn vnni(self, set: InstructionSet) -> Option<Vnni> {
        Vnni::of(set).filter(|_| !self.has_short_sums())
    }

    /// The least integer that a byte of a row can be.
    pub fn least_byte(self) -> f32 {
        if self.0.takes_signed_rows { -128.0 } else { 0.0 }
    }

    pub(super) fn run_words(self) -> usize {
        self.0.run_words
    }

    pub(super) fn tile_rows(self) -> usize {
        self.0.rows
    }

    pub(super) fn tile_width(self) -> usize {
        self.0.width
    }

    /// # Safety
    ///
    /// The tile's output must be as it says.
    #[inline(always)]
    pub(super) unsafe fn multiply(self, tile: Tile<'_>) {
        // SAFETY: `available` gives a kernel only where the processor has its instructions, and the
        // caller vouches for the output.
        unsafe { (self.0.multiply)(tile) }
    }
}

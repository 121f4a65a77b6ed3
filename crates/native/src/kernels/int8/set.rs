//! The choice of instructions for products of bytes.

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::tile::{self, Tile};
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::simd::InstructionSet;

/// Instructions for products of bytes. Holding one proves that this processor has them.
#[derive(Clone, Copy)]
pub(crate) struct ByteSet(&'static Kernel);

/// A function for tiles, and what it needs of their operands.
pub(super) struct Kernel {
    /// The extension with dot products that it uses.
    pub extension: Option<&'static str>,
    pub rows: usize,
    pub width: usize,
    /// The consecutive words of a panel that belong to one column.
    pub run_words: usize,
    /// Whether four products share a 16-bit sum, which the weights must keep from saturating.
    pub has_short_sums: bool,
    pub takes_signed_rows: bool,
    /// It needs the kernel's instructions.
    pub multiply: unsafe fn(Tile<'_>),
}

impl Kernel {
    pub const fn new(rows: usize, width: usize, multiply: unsafe fn(Tile<'_>)) -> Self {
        let (has_short_sums, takes_signed_rows) = (false, false);
        Self {
            extension: None,
            rows,
            width,
            run_words: 1,
            has_short_sums,
            takes_signed_rows,
            multiply,
        }
    }
}

static PORTABLE: Kernel = Kernel::new(2, 8, tile::portable);

impl ByteSet {
    /// The byte instructions that go with `set` on this processor, the fastest first.
    pub fn available(set: InstructionSet) -> impl Iterator<Item = Self> {
        let kernels = match set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => [
                is_x86_feature_detected!("avx512vnni").then_some(&x86::AVX512_VNNI),
                Some(&x86::AVX512),
            ],
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => {
                [is_x86_feature_detected!("avxvnni").then_some(&x86::AVX_VNNI), Some(&x86::AVX2)]
            }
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

    pub(super) fn takes_signed_rows(self) -> bool {
        self.0.takes_signed_rows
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

    #[inline(always)]
    pub(super) fn multiply(self, tile: Tile<'_>) {
        // SAFETY: `available` gives a kernel only where the processor has its instructions.
        unsafe { (self.0.multiply)(tile) }
    }
}

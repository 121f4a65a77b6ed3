//! Tiles of bytes on x86-64.

use std::arch::x86_64::*;

use bytemuck::cast;
use pulp::x86::{V3, V4};

use super::kernel::Kernel;
use super::tile::{ByLane, Dot, Tile, multiply};
use crate::kernels::vnni;
use crate::vector::Vector;

pub(super) static AVX512_VNNI: Kernel =
    Kernel { extension: Some("VNNI"), ..Kernel::new(6, 64, avx512_vnni) };
pub(super) static AVX_VNNI: Kernel =
    Kernel { extension: Some("VNNI"), ..Kernel::new(6, 16, avx_vnni) };
pub(super) static AVX512: Kernel = Kernel { has_short_sums: true, ..Kernel::new(4, 64, avx512) };
pub(super) static AVX2: Kernel = Kernel { has_short_sums: true, ..Kernel::new(3, 16, avx2) };

/// One instruction for each word.
struct Vnni;

impl<S: pulp::Simd> Dot<S, 1> for Vnni {
    #[inline(always)]
    unsafe fn add_products(
        sums: Vector<S>,
        [left]: [Vector<S>; 1],
        [right]: [Vector<S>; 1],
    ) -> Vector<S> {
        // SAFETY: the caller vouches for the instructions.
        unsafe { vnni::add_byte_products(sums, left, right) }
    }
}

/// Five instructions for two words, through 16-bit sums that the weights' scale keeps from saturating.
struct ShortSums;

macro_rules! short_sums {
    ($simd:ty: $splat:ident, $bytes:ident, $add16:ident, $words:ident, $add32:ident) => {
        impl Dot<$simd, 2> for ShortSums {
            #[inline(always)]
            unsafe fn add_products(
                sums: Vector<$simd>,
                left: [Vector<$simd>; 2],
                right: [Vector<$simd>; 2],
            ) -> Vector<$simd> {
                // SAFETY: the vectors' instruction set has these instructions.
                sums.with_bits(cast(unsafe {
                    let first = $bytes(cast(left[0].bits()), cast(right[0].bits()));
                    let second = $bytes(cast(left[1].bits()), cast(right[1].bits()));
                    $add32(cast(sums.bits()), $words($add16(first, second), $splat(1)))
                }))
            }
        }
    };
}

short_sums!(V4: _mm512_set1_epi16, _mm512_maddubs_epi16, _mm512_add_epi16, _mm512_madd_epi16, _mm512_add_epi32);
short_sums!(V3: _mm256_set1_epi16, _mm256_maddubs_epi16, _mm256_add_epi16, _mm256_madd_epi16, _mm256_add_epi32);

/// Defines a kernel's function, which takes the least of the numbers of rows that is enough.
macro_rules! entry {
    ($name:ident, $features:literal, $simd:ty, $dot:ty, $words:literal, [$($rows:literal)*], $vectors:literal) => {
        /// # Safety
        ///
        /// The processor must have the instructions of the kernel, and all those of its instruction set.
        /// The tile's output must be as it says.
        #[target_feature(enable = $features)]
        unsafe fn $name(tile: Tile<'_>) {
            // SAFETY: the caller vouches for the instructions and the output.
            unsafe {
                let simd = <$simd>::new_unchecked();
                $(if tile.rows <= $rows {
                    return multiply::<_, ByLane<$dot>, $words, $rows, $vectors>(simd, tile);
                })*
            }
            unreachable!("a tile of {} rows", tile.rows)
        }
    };
}

entry!(avx512_vnni, "avx512f,avx512bw,avx512dq,avx512vl", V4, Vnni, 1, [2 4 6], 4);
entry!(avx512, "avx512f,avx512bw,avx512dq,avx512vl", V4, ShortSums, 2, [4], 4);
entry!(avx_vnni, "avx2,fma", V3, Vnni, 1, [6], 2);
entry!(avx2, "avx2,fma", V3, ShortSums, 2, [3], 2);

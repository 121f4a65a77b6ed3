//! The innermost product of bytes: a few rows times one panel, summed in 32-bit registers.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use crate::prefetch::{Prefetcher, prefetch_near};
use crate::simd::InstructionSet;

/// The steps of depth that share a 32-bit lane.
pub(super) const QUAD: usize = 4;
/// A panel's depth is a multiple of this.
pub(super) const GROUP: usize = 2 * QUAD;
/// The most values in any tile.
pub(super) const MAX_VALUES: usize = 6 * 64;

/// Instructions for products of bytes. Holding one proves that this processor has them.
#[derive(Clone, Copy)]
pub(crate) struct ByteSet(Kind);

#[derive(Clone, Copy)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Plain,
}

/// `output = left × panel` for a whole tile of the set's shape.
pub(super) struct Tile<'a> {
    pub left: &'a [u8],
    pub left_stride: usize,
    pub panel: &'a [i8],
    pub output: &'a mut [f32; MAX_VALUES],
    /// Bytes to bring into the cache meanwhile.
    pub upcoming: &'a [i8],
}

impl ByteSet {
    /// The byte instructions that go with `set` on this processor, the fastest first.
    pub fn available(set: InstructionSet) -> impl Iterator<Item = Self> {
        let kinds = match set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => [
                is_x86_feature_detected!("avx512vnni").then_some(Kind::Avx512Vnni),
                Some(Kind::Avx512),
            ],
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => {
                [is_x86_feature_detected!("avxvnni").then_some(Kind::AvxVnni), Some(Kind::Avx2)]
            }
            _ => [None, Some(Kind::Plain)],
        };
        kinds.into_iter().flatten().map(Self)
    }

    pub fn is_vnni(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Kind::Avx512Vnni | Kind::AvxVnni = self.0 {
            return true;
        }
        false
    }

    pub(super) fn tile_rows(self) -> usize {
        self.shape().0
    }

    pub(super) fn tile_width(self) -> usize {
        self.shape().1
    }

    fn shape(self) -> (usize, usize) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni => (6, 64),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => (4, 64),
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni => (6, 16),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => (3, 16),
            Kind::Plain => (2, 8),
        }
    }

    pub(super) fn multiply(self, tile: Tile<'_>) {
        // SAFETY: `available` gives a kind only where the processor has its instructions.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512Vnni => x86::avx512_vnni(tile),
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512 => x86::avx512(tile),
                #[cfg(target_arch = "x86_64")]
                Kind::AvxVnni => x86::avx_vnni(tile),
                #[cfg(target_arch = "x86_64")]
                Kind::Avx2 => x86::avx2(tile),
                Kind::Plain => multiply::<Plain, 2, 1, 1>(tile),
            }
        }
    }
}

/// A vector of 32-bit lanes, each a sum or a quad of bytes. Any bits are a valid one.
///
/// # Safety
///
/// The methods need the instructions of the implementer's set.
trait Lanes: bytemuck::Pod {
    unsafe fn splat(quad: i32) -> Self;

    /// Adds to each lane the products of its quads: unsigned in `left`, and signed in `right`.
    unsafe fn add_products(self, left: &[Self], right: &[Self]) -> Self;
}

/// # Safety
///
/// The processor must have the instructions of `L`.
#[inline(always)]
unsafe fn multiply<L: Lanes, const ROWS: usize, const VECTORS: usize, const QUADS: usize>(
    Tile { left, left_stride, panel, output, upcoming }: Tile<'_>,
) {
    let steps = panel.len() / (QUADS * VECTORS * size_of::<L>());
    assert!(left.len() >= (ROWS - 1) * left_stride + steps * QUADS * QUAD);
    let mut upcoming = Prefetcher::new(bytemuck::cast_slice(upcoming), steps);
    let (left, right) = (left.as_ptr(), panel.as_ptr().cast::<L>());
    let mut sums = [[L::zeroed(); VECTORS]; ROWS];
    for step in 0..steps {
        upcoming.advance();
        for pair in (0..QUADS * VECTORS * size_of::<L>()).step_by(128) {
            prefetch_near(
                right.wrapping_add(step * QUADS * VECTORS).wrapping_byte_add(pair + 512).cast(),
            );
        }
        // SAFETY: `steps` keeps reads within the panel, and the assertion within each left-hand
        // row. The caller vouches for the instructions.
        unsafe {
            let mut w = [[L::zeroed(); QUADS]; VECTORS];
            for quad in 0..QUADS {
                for vector in 0..VECTORS {
                    w[vector][quad] =
                        right.add((step * QUADS + quad) * VECTORS + vector).read_unaligned();
                }
            }
            for row in 0..ROWS {
                let mut x = [L::zeroed(); QUADS];
                for quad in 0..QUADS {
                    let at = row * left_stride + (step * QUADS + quad) * QUAD;
                    x[quad] = L::splat(left.add(at).cast::<i32>().read_unaligned());
                }
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].add_products(&x, &w[vector]);
                }
            }
        }
    }
    let sums: &[i32] = bytemuck::cast_slice(sums.as_flattened());
    output.iter_mut().zip(sums).for_each(|(output, &sum)| *output = sum as f32);
}

type Plain = [i32; 8];

impl Lanes for Plain {
    #[inline(always)]
    unsafe fn splat(quad: i32) -> Self {
        [quad; 8]
    }

    #[inline(always)]
    unsafe fn add_products(mut self, left: &[Self], right: &[Self]) -> Self {
        for lane in 0..self.len() {
            for (x, w) in left[0][lane].to_ne_bytes().into_iter().zip(right[0][lane].to_ne_bytes())
            {
                self[lane] += i32::from(x) * i32::from(w.cast_signed());
            }
        }
        self
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Lanes, Tile, multiply};

    /// With one quad at a time the product is VNNI's. With two it takes five plain instructions,
    /// through 16-bit sums that the weights' scale keeps from saturating.
    macro_rules! lanes {
        ($vector:ty: $splat:ident, $vnni:ident, $bytes:ident, $add16:ident, $words:ident, $add32:ident) => {
            impl Lanes for $vector {
                #[inline(always)]
                unsafe fn splat(quad: i32) -> Self {
                    // SAFETY: the caller vouches for the instructions.
                    unsafe { $splat(quad) }
                }

                #[inline(always)]
                unsafe fn add_products(self, left: &[Self], right: &[Self]) -> Self {
                    // SAFETY: the caller vouches for the instructions, VNNI's if it gives one quad.
                    unsafe {
                        if let ([x], [w]) = (left, right) {
                            return $vnni(self, *x, *w);
                        }
                        let pairs = $add16($bytes(left[0], right[0]), $bytes(left[1], right[1]));
                        $add32(self, $words(pairs, $splat(0x0001_0001)))
                    }
                }
            }
        };
    }

    lanes!(__m512i: _mm512_set1_epi32, _mm512_dpbusd_epi32, _mm512_maddubs_epi16, _mm512_add_epi16, _mm512_madd_epi16, _mm512_add_epi32);
    lanes!(__m256i: _mm256_set1_epi32, _mm256_dpbusd_avx_epi32, _mm256_maddubs_epi16, _mm256_add_epi16, _mm256_madd_epi16, _mm256_add_epi32);

    macro_rules! entry {
        ($name:ident, $features:literal, $vector:ty, $rows:literal, $vectors:literal, $quads:literal) => {
            #[target_feature(enable = $features)]
            pub fn $name(tile: Tile<'_>) {
                // SAFETY: this function's features are those that the vector needs for so many quads.
                unsafe { multiply::<$vector, $rows, $vectors, $quads>(tile) }
            }
        };
    }

    entry!(avx512_vnni, "avx512f,avx512bw,avx512vnni", __m512i, 6, 4, 1);
    entry!(avx512, "avx512f,avx512bw", __m512i, 4, 4, 2);
    entry!(avx_vnni, "avx2,avxvnni", __m256i, 6, 2, 1);
    entry!(avx2, "avx2", __m256i, 3, 2, 2);
}

//! Tiles of bytes on 64-bit Arm. Rust has no stable intrinsics for its dot products.
#![expect(clippy::needless_range_loop, reason = "counted loops are reliably unrolled")]

use std::arch::aarch64::uint32x4_t;
use std::arch::asm;

use bytemuck::cast;
use pulp::aarch64::Neon;

use super::kernel::Kernel;
use super::tile::{ByLane, Cursor, Dot, Step, Sums, Tile, multiply};
use crate::vector::Vector;

pub(super) static DOTPROD: Kernel =
    Kernel { extension: Some("sdot"), takes_signed_rows: true, ..Kernel::new(6, 16, dotprod) };
pub(super) static I8MM: Kernel =
    Kernel { extension: Some("i8mm"), run_words: 2, ..Kernel::new(6, 16, i8mm) };

/// Defines a kernel's function, and one for its instruction, which is inlined into that.
macro_rules! kernel {
    ($name:ident, $feature:literal, $instruction:ident, $step:ty, $words:literal) => {
        /// # Safety
        ///
        /// The tile's output must be as it says.
        #[target_feature(enable = $feature)]
        unsafe fn $name(tile: Tile<'_>) {
            // SAFETY: this function's feature has the step's instruction, and implies NEON. The caller
            // vouches for the output.
            unsafe { multiply::<_, $step, $words, 6, 4>(Neon::new_unchecked(), tile) }
        }

        #[target_feature(enable = $feature)]
        #[inline]
        fn $instruction(sums: Vector<Neon>, a: Vector<Neon>, b: Vector<Neon>) -> Vector<Neon> {
            let [mut all, a, b]: [uint32x4_t; 3] = cast([sums.bits(), a.bits(), b.bits()]);
            // SAFETY: the instruction touches only these registers.
            unsafe {
                asm!(
                    concat!(stringify!($instruction), " {:v}.4s, {:v}.16b, {:v}.16b"),
                    inout(vreg) all,
                    in(vreg) a,
                    in(vreg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums.with_bits(cast(all))
        }
    };
}

kernel!(dotprod, "neon,dotprod", sdot, ByLane<Dots>, 1);
kernel!(i8mm, "neon,i8mm", usmmla, Squares, 2);

/// Each lane sums four products of signed bytes.
struct Dots;

impl Dot<Neon, 1> for Dots {
    #[inline(always)]
    unsafe fn add_products(
        sums: Vector<Neon>,
        [left]: [Vector<Neon>; 1],
        [right]: [Vector<Neon>; 1],
    ) -> Vector<Neon> {
        // SAFETY: the caller vouches for the instruction.
        unsafe { sdot(sums, left, right) }
    }
}

/// Each vector sums a square of two rows and two columns, over eight steps of depth.
///
/// A pair of rows has two squares for every four columns, and keeps one in each row's vector.
struct Squares;

impl Step<Neon, 2> for Squares {
    #[inline(always)]
    unsafe fn step<const ROWS: usize, const VECTORS: usize>(
        simd: Neon,
        at: Cursor,
        sums: &mut Sums<Neon, ROWS, VECTORS>,
    ) {
        let mut rows = [Vector::splat(simd, 0.0); ROWS];
        // SAFETY: the caller vouches for the instruction, and for two words of each row and two lines.
        unsafe {
            for pair in 0..ROWS / 2 {
                let octet = |row| at.left.add(row * at.left_stride).cast::<u64>().read_unaligned();
                rows[pair] = Vector::from_bits(simd, cast([octet(2 * pair), octet(2 * pair + 1)]));
            }
            for vector in 0..VECTORS {
                let start = at.panel.add(2 * vector * Vector::<Neon>::LANES);
                let left = Vector::read(simd, start);
                let right = Vector::read(simd, start.add(Vector::<Neon>::LANES));
                for pair in 0..ROWS / 2 {
                    let (upper, lower) = (2 * pair, 2 * pair + 1);
                    sums[upper][vector] = usmmla(sums[upper][vector], rows[pair], left);
                    sums[lower][vector] = usmmla(sums[lower][vector], rows[pair], right);
                }
            }
        }
    }

    #[inline(always)]
    fn arrange<const ROWS: usize, const VECTORS: usize>(sums: &mut Sums<Neon, ROWS, VECTORS>) {
        for pair in 0..ROWS / 2 {
            for vector in 0..VECTORS {
                let (first, second) = (sums[2 * pair][vector], sums[2 * pair + 1][vector]);
                let [left, right]: [[u64; 2]; 2] = cast([first.bits(), second.bits()]);
                sums[2 * pair][vector] = first.with_bits(cast([left[0], right[0]]));
                sums[2 * pair + 1][vector] = first.with_bits(cast([left[1], right[1]]));
            }
        }
    }
}

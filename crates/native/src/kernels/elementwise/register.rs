//! A tile's values, as an instruction reads them.

use pulp::Simd;

use crate::vector::Vector;

/// The most values in a tile. Several registers of this size fit the L1 cache.
pub(crate) const TILE_VALUES: usize = 768;

/// The cheapest operations take this many vectors between two tests of their loop's end.
pub(super) const ROUND: usize = 4;

/// Where a register's vectors lie.
#[derive(Clone, Copy)]
pub(super) struct Register {
    pub start: *const f32,
    /// All ones, or 0 if the first vector stands for every one.
    pub index_mask: usize,
}

impl Register {
    #[inline(always)]
    pub fn full(start: *const f32) -> Self {
        Self { start, index_mask: usize::MAX }
    }

    /// One vector, whose lanes are all the same.
    #[inline(always)]
    pub fn uniform(start: *const f32) -> Self {
        Self { start, index_mask: 0 }
    }

    /// A tensor's own memory. It is uniform if it is all zeros, as most of a word table's gradient is.
    ///
    /// # Safety
    ///
    /// `count` values must be readable from `start`, in whole rounds of vectors.
    #[inline(always)]
    pub unsafe fn in_place<S: Simd>(simd: S, start: *const f32, count: usize) -> Self {
        let (zeros, mut at) = (Vector::splat(simd, 0.0), 0);
        while at < count {
            let mut any = zeros.bits();
            for _ in 0..ROUND {
                // SAFETY: the caller vouches for this round.
                any = simd.or_u32s(any, unsafe { Vector::read(simd, start.add(at)) }.bits());
                at += S::F32_LANES;
            }
            if !zeros.with_bits(any).is_identical(zeros) {
                return Self::full(start);
            }
        }
        Self::uniform(start)
    }

    /// The vector from value `at` on.
    ///
    /// # Safety
    ///
    /// The register must be uniform, or have that vector.
    #[inline(always)]
    pub unsafe fn read<S: Simd>(self, simd: S, at: usize) -> Vector<S> {
        // SAFETY: the caller vouches for the vector, and a uniform register has its first.
        unsafe { Vector::read(simd, self.start.add(at & self.index_mask)) }
    }
}

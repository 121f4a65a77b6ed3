//! A vector of `f32` with ordinary operators, on any instruction set.
//!
//! Only inlined code is compiled for the chosen set, so everything here is `#[inline(always)]`.

mod bits;

use std::any::TypeId;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

#[cfg(target_arch = "x86_64")]
use bytemuck::cast;
use pulp::Simd;

/// The most lanes in a vector of any instruction set.
pub(crate) const MAX_LANES: usize = 16;

/// Adding this rounds to a whole number, and leaves it in the lowest bits.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd> {
    simd: S,
    lanes: S::f32s,
}

impl<S: Simd> Vector<S> {
    pub const LANES: usize = S::F32_LANES;
    pub const IS_AVX512: bool = cfg!(target_arch = "x86_64") && S::F32_LANES == MAX_LANES;
    /// Whether [`Self::accumulate`] keeps its promises about registers and order.
    pub const PINS_SUMS: bool = Self::IS_AVX512;
    /// The most vectors in a row of a tile. Asserting it spares the compiler the wider ones.
    pub const TILE_VECTORS: usize =
        if cfg!(target_arch = "x86_64") && !Self::IS_AVX512 { 2 } else { 4 };

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self { simd, lanes: simd.splat_f32s(value) }
    }

    /// The first lanes' worth of `values`, filled up with zeros if there are too few.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        if values.len() >= Self::LANES {
            // SAFETY: the length was just checked.
            unsafe { Self::read(simd, values.as_ptr()) }
        } else if values.is_empty() {
            // A masked load from an empty slice's dangling address is slow.
            Self::splat(simd, 0.0)
        } else {
            Self { simd, lanes: simd.partial_load_f32s(values) }
        }
    }

    /// # Safety
    ///
    /// [`Self::LANES`] values must be readable from `start`.
    #[inline(always)]
    pub unsafe fn read(simd: S, start: *const f32) -> Self {
        // SAFETY: the caller vouches for the length, and any bits are a valid vector.
        Self { simd, lanes: unsafe { start.cast::<S::f32s>().read_unaligned() } }
    }

    /// Stores as many lanes as `values` has room for.
    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        if values.len() >= Self::LANES {
            // SAFETY: the length was just checked.
            unsafe { self.write(values.as_mut_ptr()) }
        } else {
            self.simd.partial_store_f32s(values, self.lanes);
        }
    }

    /// # Safety
    ///
    /// [`Self::LANES`] values must be writable from `start`.
    #[inline(always)]
    pub unsafe fn write(self, start: *mut f32) {
        // SAFETY: the caller vouches for the length.
        unsafe { start.cast::<S::f32s>().write_unaligned(self.lanes) }
    }

    /// `value` in every lane of a vector of the same instruction set.
    #[inline(always)]
    pub fn constant(self, value: f32) -> Self {
        Self::splat(self.simd, value)
    }

    /// `self × factor + term`, rounded once if the instruction set can do that.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        // pulp's plain vectors would call the C library's `fmaf` for each lane.
        if TypeId::of::<S>() == TypeId::of::<pulp::Scalar128b>() {
            return self * factor + term;
        }
        self.with(self.simd.mul_add_e_f32s(self.lanes, factor.lanes, term.lanes))
    }

    /// `self + a × b`, in `self`'s own register and in program order.
    ///
    /// Left to itself, the compiler moves a tile's loads to the front and its sums between registers,
    /// until 32 of them are too few.
    #[inline(always)]
    pub fn accumulate(self, a: Self, b: Self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if TypeId::of::<S>() == TypeId::of::<pulp::x86::V4>() {
            // SAFETY: holding a `V4` proves that the processor has AVX-512.
            return self
                .with(cast(unsafe { accumulate(cast(self.lanes), cast(a.lanes), cast(b.lanes)) }));
        }
        a.mul_add(b, self)
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.simd.abs_f32s(self.lanes))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.with(self.simd.max_f32s(self.lanes, other.lanes))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.with(self.simd.min_f32s(self.lanes, other.lanes))
    }

    /// `bound` in the lanes that are less. Unlike [`Self::max`], it keeps a NaN.
    #[inline(always)]
    pub fn at_least(self, bound: f32) -> Self {
        // The compiler makes this one instruction where there is one.
        self.if_below(bound, self.constant(bound), self)
    }

    /// `below` in the lanes that are less than `bound`, and `otherwise` in the rest, as for NaN.
    #[inline(always)]
    pub fn if_below(self, bound: f32, below: Self, otherwise: Self) -> Self {
        let mask = self.simd.less_than_f32s(self.lanes, self.constant(bound).lanes);
        self.with(self.simd.select_f32s(mask, below.lanes, otherwise.lanes))
    }

    /// Each lane's own index.
    #[inline(always)]
    pub fn lane_indices(simd: S) -> Self {
        const INDICES: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        Self::load(simd, &INDICES)
    }

    /// The first `count` lanes, then `filling`.
    #[inline(always)]
    pub fn first_lanes(self, count: usize, filling: f32) -> Self {
        Self::lane_indices(self.simd).if_below(count as f32, self, self.constant(filling))
    }

    /// The powers of two whose biased exponents are these lanes' lowest bits.
    #[inline(always)]
    pub fn low_bits_as_exponent(self) -> Self {
        let simd = self.simd;
        let (bits, shift) = (simd.transmute_u32s_f32s(self.lanes), f32::MANTISSA_DIGITS - 1);
        self.with(simd.transmute_f32s_u32s(simd.mul_u32s(bits, simd.splat_u32s(1 << shift))))
    }

    #[inline(always)]
    pub fn from_bits(simd: S, bits: S::u32s) -> Self {
        Self { simd, lanes: simd.transmute_f32s_u32s(bits) }
    }

    #[inline(always)]
    pub fn bits(self) -> S::u32s {
        self.simd.transmute_u32s_f32s(self.lanes)
    }

    /// A vector of the same instruction set with these bits.
    #[inline(always)]
    pub fn with_bits(self, bits: S::u32s) -> Self {
        Self::from_bits(self.simd, bits)
    }

    /// `function` of the bits of each lane and of `other`'s. The compiler vectorizes a simple one.
    #[inline(always)]
    pub fn lanewise(self, other: Self, function: impl Fn(u32, u32) -> u32) -> Self {
        let (mut own, other) = ([self.bits()], [other.bits()]);
        let lanes = bytemuck::cast_slice_mut(&mut own).iter_mut().zip(bytemuck::cast_slice(&other));
        for (lane, &other) in lanes {
            *lane = function(*lane, other);
        }
        self.with_bits(own[0])
    }

    /// Swaps the rows and columns of the square in the first [`Self::LANES`] of `rows`.
    #[inline(always)]
    pub fn transpose(rows: &mut [Self; MAX_LANES]) {
        let half = Self::LANES / 2;
        for _ in 0..Self::LANES.ilog2() {
            let before = *rows;
            for row in 0..half {
                [rows[2 * row], rows[2 * row + 1]] = before[row].interleave(before[half + row]);
            }
        }
    }

    /// The lanes of both vectors in turn: first those of their lower halves, then those of their upper.
    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let (both, mut mixed) = ([self.lanes, other.lanes], [self.lanes; 2]);
        #[cfg(target_arch = "x86_64")]
        {
            if TypeId::of::<S>() == TypeId::of::<pulp::x86::V4>() {
                let order: [u32; 32] = std::array::from_fn(|at| (at / 2 + at % 2 * 16) as u32);
                let ([a, b], [low, high]): ([__m512; 2], [__m512i; 2]) = (cast(both), cast(order));
                // SAFETY: holding a `V4` proves that the processor has AVX-512.
                mixed = cast(unsafe {
                    [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
                });
                return [self.with(mixed[0]), self.with(mixed[1])];
            }
            if TypeId::of::<S>() == TypeId::of::<pulp::x86::V3>() {
                let [a, b]: [__m256; 2] = cast(both);
                // SAFETY: holding a `V3` proves that the processor has AVX.
                mixed = cast(unsafe {
                    let (x, y) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                    [_mm256_permute2f128_ps::<0x20>(x, y), _mm256_permute2f128_ps::<0x31>(x, y)]
                });
                return [self.with(mixed[0]), self.with(mixed[1])];
            }
        }
        let lanes: &[f32] = bytemuck::cast_slice(&both);
        for (at, lane) in bytemuck::cast_slice_mut::<_, f32>(&mut mixed).iter_mut().enumerate() {
            *lane = lanes[at / 2 + at % 2 * Self::LANES];
        }
        [self.with(mixed[0]), self.with(mixed[1])]
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.reduce_sum_f32s(self.lanes)
    }

    #[inline(always)]
    fn with(self, lanes: S::f32s) -> Self {
        Self { simd: self.simd, lanes }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
fn accumulate(mut sum: __m512, a: __m512, b: __m512) -> __m512 {
    // SAFETY: the instruction touches only these registers. Not saying so keeps loads from crossing it.
    unsafe {
        std::arch::asm!(
            "vfmadd231ps {}, {}, {}",
            inout(zmm_reg) sum,
            in(zmm_reg) a,
            in(zmm_reg) b,
            options(nostack, preserves_flags),
        );
    }
    sum
}

macro_rules! operator {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$instruction(self.lanes, other.lanes))
            }
        }

        impl<S: Simd> $operator<f32> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.constant(other))
            }
        }
    };
}

operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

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

/// Hints that `address` will soon be read. Other processors than x86 are left to notice that.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// [`prefetch`], into the L1 cache.
#[inline(always)]
pub(crate) fn prefetch_near(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Spreads the fetching of some bytes over the rounds of a loop.
pub(crate) struct Prefetcher {
    next: *const u8,
    end: *const u8,
    bytes_per_round: usize,
}

impl Prefetcher {
    const LINE_BYTES: usize = 64;

    #[inline(always)]
    pub fn new(bytes: &[u8], rounds: usize) -> Self {
        let std::ops::Range { start, end } = bytes.as_ptr_range();
        // A 32-bit division is several times faster, and a wrong hint does no harm.
        let lines = (bytes.len().div_ceil(Self::LINE_BYTES) as u32).div_ceil(rounds as u32 | 1);
        Self { next: start, end, bytes_per_round: lines as usize * Self::LINE_BYTES }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        if self.next < self.end {
            let stop = self.next.wrapping_add(self.bytes_per_round);
            while self.next < stop {
                prefetch(self.next.cast());
                self.next = self.next.wrapping_add(Self::LINE_BYTES);
            }
        }
    }
}

/// Rows of memory that are yet to be fetched. Nothing is read through it.
pub(crate) struct Rectangle {
    start: *const u8,
    rows: usize,
    row_bytes: usize,
    stride: usize,
}

impl Rectangle {
    /// `rows` rows of `width` values, which start `stride` values apart.
    #[inline(always)]
    pub fn new<T>(start: *const T, rows: usize, width: usize, stride: usize) -> Self {
        let size = size_of::<T>();
        Self { start: start.cast(), rows, row_bytes: width * size, stride: stride * size }
    }

    /// Starts to fetch the next `count` rows, or as many as are left.
    #[inline(always)]
    pub fn prefetch_rows(&mut self, count: usize) {
        for _ in 0..count.min(self.rows) {
            let end = self.start.wrapping_add(self.row_bytes);
            let mut line = self.start.map_addr(|address| address & !(Prefetcher::LINE_BYTES - 1));
            while line < end {
                prefetch(line.cast());
                line = line.wrapping_add(Prefetcher::LINE_BYTES);
            }
            (self.start, self.rows) = (self.start.wrapping_add(self.stride), self.rows - 1);
        }
    }
}

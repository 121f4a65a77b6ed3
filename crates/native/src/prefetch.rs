//! Fetching memory into the caches before it is needed.

pub(crate) const LINE_BYTES: usize = 64;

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
    #[inline(always)]
    pub fn new(bytes: &[u8], rounds: usize) -> Self {
        let std::ops::Range { start, end } = bytes.as_ptr_range();
        // A 32-bit division is several times faster, and a wrong hint does no harm.
        let lines = (bytes.len().div_ceil(LINE_BYTES) as u32).div_ceil(rounds as u32 | 1);
        Self { next: start, end, bytes_per_round: lines as usize * LINE_BYTES }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        if self.next < self.end {
            let stop = self.next.wrapping_add(self.bytes_per_round);
            while self.next < stop {
                prefetch(self.next.cast());
                self.next = self.next.wrapping_add(LINE_BYTES);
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
            let mut line = self.start.map_addr(|address| address & !(LINE_BYTES - 1));
            while line < end {
                prefetch(line.cast());
                line = line.wrapping_add(LINE_BYTES);
            }
            (self.start, self.rows) = (self.start.wrapping_add(self.stride), self.rows - 1);
        }
    }
}

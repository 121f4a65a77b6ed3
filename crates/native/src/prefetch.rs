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

/// What to bring into the L2 cache during a tile's product.
pub(crate) struct Upcoming<'a> {
    /// A share of the next panel.
    pub weights: &'a [f32],
    /// The tile's corners in the matrices that its sums will be stored in and added to, or null.
    pub corners: [*const f32; 2],
    /// The tile's columns in those matrices, and the distance between their rows.
    pub columns: usize,
    pub stride: usize,
}

impl<'a> Upcoming<'a> {
    pub fn weights(weights: &'a [f32]) -> Self {
        Self { weights, corners: [std::ptr::null(); 2], columns: 0, stride: 0 }
    }
}

/// Spreads the fetching of what is [`Upcoming`] over the rounds of a loop.
///
/// A core has about a dozen buffers for lines in flight. Fetching more at once would stall the product.
pub(crate) struct Prefetcher {
    next: *const u8,
    end: *const u8,
    bytes_per_round: usize,
    rows: [Rectangle; 2],
    rounds_per_row: usize,
    rounds_to_row: usize,
}

impl Prefetcher {
    #[inline(always)]
    pub fn new(upcoming: &Upcoming<'_>, rounds: usize, rows: usize) -> Self {
        let bytes: &[u8] = bytemuck::cast_slice(upcoming.weights);
        // A 32-bit division is several times faster, and a wrong hint does no harm.
        let lines = (bytes.len().div_ceil(LINE_BYTES) as u32).div_ceil(rounds.max(1) as u32);
        let Upcoming { corners: [first, second], columns, stride, .. } = *upcoming;
        let from = |corner: *const f32| {
            Rectangle::new(corner, if corner.is_null() { 0 } else { rows }, columns, stride)
        };
        Self {
            next: bytes.as_ptr_range().start,
            end: bytes.as_ptr_range().end,
            bytes_per_round: lines as usize * LINE_BYTES,
            rows: [from(first), from(second)],
            rounds_per_row: (rounds / rows).max(1),
            rounds_to_row: 1,
        }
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
        self.rounds_to_row -= 1;
        if self.rounds_to_row == 0 {
            self.rounds_to_row = self.rounds_per_row;
            self.rows[0].prefetch_rows(1);
            self.rows[1].prefetch_rows(1);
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

use std::marker::PhantomData;
use std::ops::Range;

/// A matrix that threads fill at the same time, each in its own rectangle.
///
/// Rectangles side by side interleave in memory, so `split_at_mut` cannot hand them out.
#[derive(Clone, Copy)]
pub(super) struct SharedOutput<'a, T = f32> {
    start: *mut T,
    rows: usize,
    width: usize,
    values: PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is by `row` and `address`, whose callers promise not to overlap.
unsafe impl<T: Send> Sync for SharedOutput<'_, T> {}

impl<'a, T> SharedOutput<'a, T> {
    pub fn new(values: &'a mut [T], width: usize) -> Self {
        Self { start: values.as_mut_ptr(), rows: values.len() / width, width, values: PhantomData }
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Where the value of this index lies. Using it is as unsafe as [`Self::row`], and unchecked.
    #[inline(always)]
    pub fn address(&self, index: usize) -> *mut T {
        self.start.wrapping_add(index)
    }

    /// Part of a row.
    ///
    /// # Safety
    ///
    /// While the slice lives, no other slice may cover any of the same values.
    #[inline(always)]
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn row(&self, row: usize, columns: &Range<usize>) -> &mut [T] {
        assert!(row < self.rows && columns.start <= columns.end && columns.end <= self.width);
        // SAFETY: the range is within the matrix, and the caller has it to itself.
        unsafe {
            let start = self.start.add(row * self.width + columns.start);
            std::slice::from_raw_parts_mut(start, columns.len())
        }
    }
}

//! Aligned memory, and its reuse from one operation to the next.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{Mmap, MmapMut, MmapRaw};

/// The `f32` values in a cache line.
pub(crate) const LINE: usize = 16;

const HUGE_PAGE: usize = 2 << 20;

/// Values on pages of their own, and on huge pages where Linux grants them.
///
/// No vector then straddles two cache lines, and a panel does not crowd into a few cache sets.
pub(crate) struct Aligned {
    map: Arc<MmapRaw>,
    /// Where its values are in `map`. No other `Aligned` that can be read or written has any of these bytes.
    bytes: Range<usize>,
    /// A mapped file is not.
    is_writable: bool,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        Self::try_zeros(len).unwrap_or_else(|_| {
            handle_alloc_error(Layout::array::<f32>(len).expect("a valid size"))
        })
    }

    pub fn try_zeros(len: usize) -> std::io::Result<Self> {
        let bytes = len * size_of::<f32>();
        let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let map = MmapMut::map_anon(bytes + slack)?;
        let start = map.as_ptr().addr().wrapping_neg() % slack;
        // Only whole huge pages are asked for, so none is partly wasted. A refusal is harmless.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, bytes / HUGE_PAGE * HUGE_PAGE);
        Ok(Self { map: Arc::new(map.into()), bytes: start..start + bytes, is_writable: true })
    }

    /// The first `bytes` of a file, which can only be read.
    pub fn of_file(map: Mmap, bytes: usize) -> Self {
        assert!(bytes <= map.len());
        Self { map: Arc::new(map.into()), bytes: 0..bytes, is_writable: false }
    }

    /// Takes away the first `len` values, and whatever else is in the first `bytes`.
    pub fn split_front(&mut self, len: usize, bytes: usize) -> Self {
        assert!(len * size_of::<f32>() <= bytes && bytes <= self.bytes.len());
        assert!(bytes.is_multiple_of(LINE * size_of::<f32>()));
        let start = self.bytes.start;
        self.bytes.start += bytes;
        Self { map: self.map.clone(), bytes: start..start + len * size_of::<f32>(), ..*self }
    }

    #[inline]
    fn values(&self) -> *mut [f32] {
        let first = self.map.as_mut_ptr().wrapping_add(self.bytes.start).cast();
        std::ptr::slice_from_raw_parts_mut(first, self.bytes.len() / size_of::<f32>())
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        // SAFETY: the bytes are mapped, start on a cache line, and belong to `self` alone. Any bits are an f32.
        unsafe { &*self.values() }
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        assert!(self.is_writable);
        // SAFETY: as for `deref`, and `self` is borrowed mutably.
        unsafe { &mut *self.values() }
    }
}

/// Idle buffers. Fresh memory costs a page fault for every 4 KiB, so each is used again.
///
/// The pool never holds more buffers than were once in use together.
#[derive(Default)]
// Neighbouring threads' pools must not share a cache line.
#[repr(align(128))]
pub(crate) struct BufferPool {
    idle: Mutex<Vec<Aligned>>,
}

impl BufferPool {
    /// `len` values, left over from earlier work.
    pub fn take(&self, len: usize) -> Buffer<'_> {
        let mut idle = self.idle();
        let fitting = idle.partition_point(|buffer| buffer.len() < len);
        let reused = if fitting < idle.len() { Some(idle.remove(fitting)) } else { idle.pop() };
        drop(idle);
        // With room to spare, slightly longer batches do not each replace the buffer.
        let values = reused
            .filter(|buffer| buffer.len() >= len)
            .unwrap_or_else(|| Aligned::zeros(len + len / 8));
        Buffer { values: Some(values), len, pool: self }
    }

    /// The idle buffers, from the smallest to the largest.
    fn idle(&self) -> MutexGuard<'_, Vec<Aligned>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A pool for each thread, so that a task finds its buffers in its own core's cache, and one for
/// the large buffers that threads share.
pub(crate) struct Scratch {
    local: Vec<BufferPool>,
    shared: BufferPool,
}

impl Scratch {
    pub fn new(threads: usize) -> Self {
        let local = (0..threads).map(|_| BufferPool::default()).collect();
        Self { local, shared: BufferPool::default() }
    }

    pub fn local(&self) -> &BufferPool {
        &self.local[rayon::current_thread_index().unwrap_or(0) % self.local.len()]
    }

    pub fn shared(&self) -> &BufferPool {
        &self.shared
    }

    /// The values in all the pools' idle buffers.
    #[cfg(test)]
    pub fn idle_values(&self) -> usize {
        let of_pool = |pool: &BufferPool| pool.idle().iter().map(|it| it.len()).sum::<usize>();
        self.local.iter().chain([&self.shared]).map(of_pool).sum()
    }

    /// The most buffers that any thread's pool holds.
    #[cfg(test)]
    pub fn most_local_buffers(&self) -> usize {
        self.local.iter().map(|pool| pool.idle().len()).max().unwrap_or(0)
    }
}

/// Memory that goes back to its pool when dropped.
pub(crate) struct Buffer<'a> {
    /// `None` once dropped.
    values: Option<Aligned>,
    len: usize,
    pool: &'a BufferPool,
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let Some(values) = self.values.take() else { return };
        let mut idle = self.pool.idle();
        // Ahead of its equals, so that the buffer most likely to be in cache is taken first.
        let place = idle.partition_point(|other| other.len() < values.len());
        idle.insert(place, values);
    }
}

impl Deref for Buffer<'_> {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        self.values.as_ref().map_or(&[], |values| &values[..self.len])
    }
}

impl DerefMut for Buffer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        self.values.as_mut().map_or(&mut [], |values| &mut values[..self.len])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_used_again() {
        let pool = BufferPool::default();
        let address = pool.take(1000).as_ptr().addr();
        assert_eq!(address % 64, 0);
        let again = pool.take(900);
        assert_eq!((again.as_ptr().addr(), again.len()), (address, 900));
    }

    #[test]
    fn growing_requests_do_not_pile_up_buffers() {
        let pool = BufferPool::default();
        for len in (1..50).map(|step| step * 1000) {
            let _pair = (pool.take(len), pool.take(3 * len));
        }
        assert_eq!(pool.idle().len(), 2);
    }
}

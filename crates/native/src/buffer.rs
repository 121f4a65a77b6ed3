//! Aligned memory, and its reuse from one operation to the next.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

/// The `f32` values in a cache line.
pub(crate) const LINE: usize = 16;

const HUGE_PAGE: usize = 2 << 20;

/// Values on pages of their own, and on huge pages where Linux grants them.
///
/// No vector then straddles two cache lines, and a panel does not crowd into a few cache sets.
pub(crate) struct Aligned {
    map: MmapMut,
    bytes: Range<usize>,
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
        Ok(Self { map, bytes: start..start + bytes })
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.map[self.bytes.clone()])
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.map[self.bytes.clone()])
    }
}

/// Idle buffers. Fresh memory costs a page fault for every 4 KiB, so each is used again.
///
/// The pool never holds more buffers than were once in use together.
#[derive(Default)]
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

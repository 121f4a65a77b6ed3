//! Aligned memory, and its reuse from one operation to the next.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The `f32` values in a cache line.
pub(crate) const LINE: usize = 16;

/// Values that start on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(crate) struct Aligned {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        let storage = vec![0.0; len + LINE];
        let start = (storage.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        Self { storage, start, len }
    }

    fn capacity(&self) -> usize {
        self.storage.len() - self.start
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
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
        let fitting = idle.partition_point(|buffer| buffer.capacity() < len);
        let reused = if fitting < idle.len() { Some(idle.remove(fitting)) } else { idle.pop() };
        drop(idle);
        // With room to spare, slightly longer batches do not each replace the buffer.
        let mut values = reused
            .filter(|buffer| buffer.capacity() >= len)
            .unwrap_or_else(|| Aligned::zeros(len + len / 8));
        values.len = len;
        Buffer { values, pool: self }
    }

    /// The idle buffers, from the smallest to the largest.
    fn idle(&self) -> MutexGuard<'_, Vec<Aligned>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Memory that goes back to its pool when dropped.
pub(crate) struct Buffer<'a> {
    values: Aligned,
    pool: &'a BufferPool,
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let mut idle = self.pool.idle();
        // Ahead of its equals, so that the buffer most likely to be in cache is taken first.
        let place = idle.partition_point(|other| other.capacity() < self.values.capacity());
        idle.insert(place, std::mem::take(&mut self.values));
    }
}

impl Deref for Buffer<'_> {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.values
    }
}

impl DerefMut for Buffer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values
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

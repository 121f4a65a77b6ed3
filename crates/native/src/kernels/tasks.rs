//! Sharing a training kernel's tasks over the current thread pool.

use std::sync::{Mutex, PoisonError};

/// Calls `work` with each of `tasks`. A thread takes another one whenever it is free.
///
/// Half of the threads take them from the front and half from the back. From kernel to kernel, a
/// thread then tends to get the rows that it has just written. This is also far less code to
/// compile than a parallel iterator.
pub(crate) fn for_each<I>(tasks: I, work: impl Fn(I::Item) + Sync)
where
    I: ExactSizeIterator + DoubleEndedIterator + Send,
{
    let threads = tasks.len().min(rayon::current_num_threads());
    let tasks = Mutex::new(tasks);
    on_threads(threads, &|| {
        let is_even = rayon::current_thread_index().unwrap_or(0).is_multiple_of(2);
        let next = || {
            let mut tasks = tasks.lock().unwrap_or_else(PoisonError::into_inner);
            if is_even { tasks.next() } else { tasks.next_back() }
        };
        std::iter::from_fn(next).for_each(&work);
    });
}

fn on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    match count {
        0 => {}
        1 => work(),
        _ => {
            rayon::join(|| on_threads(count / 2, work), || on_threads(count.div_ceil(2), work));
        }
    }
}

//! Sharing a training kernel's tasks over the current thread pool.

use std::sync::{Mutex, PoisonError};

/// Calls `work` with each of `tasks`. A thread takes the next one whenever it is free.
///
/// Tasks start in order, which parallel iterators do not promise, and this is far less code to compile.
pub(crate) fn for_each<I: ExactSizeIterator + Send>(tasks: I, work: impl Fn(I::Item) + Sync) {
    let threads = tasks.len().min(rayon::current_num_threads());
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    on_threads(threads, &|| std::iter::from_fn(next).for_each(&work));
}

fn on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    match count {
        0 => {}
        1 => work(),
        _ => {
            _ = rayon::join(|| on_threads(count / 2, work), || on_threads(count.div_ceil(2), work))
        }
    }
}

//! The threads that an engine computes on.

use std::num::NonZero;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;
use crate::kernels::Method;

/// Starts this many threads, or one for each core.
pub(crate) fn start(threads: Option<usize>) -> Result<ThreadPool, Error> {
    let threads = match threads {
        Some(0) => return Err(Error::NoThreads),
        Some(threads) => threads,
        None => std::thread::available_parallelism().map_or(1, NonZero::get),
    };
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("diptych-{index}"))
        .build()
        .map_err(|cause| Error::Threads { threads, cause })
}

/// The engine's description, such as `native (AVX2, 8 threads)`.
pub(crate) fn describe(method: Method, threads: &ThreadPool) -> String {
    let threads = threads.current_num_threads();
    let plural = if threads == 1 { "" } else { "s" };
    format!("native ({method}, {threads} thread{plural})")
}

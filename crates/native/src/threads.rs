//! The threads that an engine computes on.

use std::num::NonZero;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;
use crate::kernels::Method;

/// In a build without optimization, a kernel's inlined code keeps every value on the stack, which
/// takes more than the usual 2 MiB. Pages that are never reached cost no memory.
const STACK_BYTES: usize = 16 << 20;

/// Starts this many threads, or one for each core.
pub(crate) fn start(threads: Option<usize>) -> Result<ThreadPool, Error> {
    let threads = match threads {
        Some(0) => return Err(Error::NoThreads),
        Some(threads) => threads,
        None => std::thread::available_parallelism().map_or(1, NonZero::get),
    };
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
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

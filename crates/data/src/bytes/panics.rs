//! The `parquet` crate meets some damaged files with a panic. Here that becomes an error.

use std::cell::Cell;

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will be caught and returned as an [`Error`](crate::Error).
///
/// The Parquet decoder panics on some damaged files. A panic hook can call this to print nothing for those.
pub fn is_panic_expected() -> bool {
    IS_EXPECTED.get()
}

/// The result of `work`, unless it panics. Whatever it changed must then be used no more.
#[cfg(feature = "parquet")]
pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_EXPECTED.set(true);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    result.ok()
}

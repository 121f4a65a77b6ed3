//! The `parquet` crate meets some damaged files with a panic. Here that becomes an error.

use std::cell::Cell;

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will be reported as an error, so that a panic hook may keep quiet.
pub fn is_panic_expected() -> bool {
    IS_EXPECTED.get()
}

/// The result of `work`, unless it panics. Whatever it changed must then be used no more.
#[cfg(feature = "parquet")]
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_EXPECTED.set(true);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    IS_EXPECTED.set(false);
    result.ok()
}

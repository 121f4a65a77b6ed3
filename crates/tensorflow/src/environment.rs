//! Shows C code extra environment variables for a moment.
//!
//! TensorFlow takes some settings only from the environment, and so does the `tensorflow` crate's
//! loader. `std::env::set_var` is unsound once there are threads, because `setenv` may free the list
//! that another thread's `getenv` is walking. Here no list is ever changed or freed: a complete new
//! one is published with a single store, and the old one is put back afterwards.

use std::ffi::{CString, OsStr, c_char};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

#[cfg(unix)]
unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// Windows keeps its environment elsewhere, so there the variables have no effect.
#[cfg(not(unix))]
#[allow(non_upper_case_globals)]
static mut environ: *mut *const c_char = ptr::null_mut();

static IN_USE: Mutex<()> = Mutex::new(());

/// Runs `work` with `variables` in force. Each call leaks a copy of the environment.
pub(crate) fn with_variables<T>(variables: &[(&str, &OsStr)], work: impl FnOnce() -> T) -> T {
    let _turn = IN_USE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let inherited: Vec<_> = std::env::vars_os().collect();
    let entries: Vec<*const c_char> = inherited
        .iter()
        .map(|(name, value)| (name.as_os_str(), value.as_os_str()))
        .filter(|(name, _)| variables.iter().all(|(replaced, _)| name != replaced))
        .chain(variables.iter().map(|&(name, value)| (OsStr::new(name), value)))
        .map(|(name, value)| [name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat())
        .filter_map(|entry| Some(CString::new(entry).ok()?.into_raw().cast_const()))
        .chain([ptr::null()])
        .collect();
    let overlay = entries.leak().as_mut_ptr();

    // SAFETY: `environ` is an aligned pointer that lives as long as the process. Its readers load it
    // in one instruction and get a null-terminated list that is never freed, whichever they see.
    // Whoever else writes it, through `setenv`, has promised that no other thread is reading.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let original = current.swap(overlay, Ordering::SeqCst);
    let result = work();
    // If `work` set a variable, the C library has moved to a list of its own, which must stay.
    let _ = current.compare_exchange(overlay, original, Ordering::SeqCst, Ordering::SeqCst);
    result
}

#[cfg(all(test, unix))]
mod tests {
    use std::env;

    use super::*;

    #[test]
    fn variables_are_added_and_replaced_only_for_the_call() {
        let before: Vec<_> = env::vars_os().collect();
        let variables = [("DIPTYCH_ADDED", OsStr::new("1")), ("PATH", OsStr::new("/nowhere"))];
        with_variables(&variables, || {
            assert_eq!(env::var("DIPTYCH_ADDED").unwrap(), "1");
            assert_eq!(env::var("PATH").unwrap(), "/nowhere");
            assert_eq!(env::vars_os().count(), before.len() + 1);
        });
        assert_eq!(env::vars_os().collect::<Vec<_>>(), before);
    }
}

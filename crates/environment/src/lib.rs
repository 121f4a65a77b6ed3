//! Sets environment variables for the C libraries of this process.
//!
//! TensorFlow and XLA's plugins take some settings only from the environment. `std::env::set_var`
//! is unsound once there are threads, because `setenv` may free the list that another thread's
//! `getenv` is walking. Here no list is ever changed or freed: a complete new one is published with
//! a single store.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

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
pub fn with_variables<T>(variables: &[(&str, &OsStr)], work: impl FnOnce() -> T) -> T {
    let _turn = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    let overlay = list_with(variables);
    let original = current().swap(overlay, Ordering::SeqCst);
    let result = work();
    // If `work` set a variable, the C library has moved to a list of its own, which must stay.
    let _ = current().compare_exchange(overlay, original, Ordering::SeqCst, Ordering::SeqCst);
    result
}

/// Puts `variables` in force until the process ends, for a library that may read them at any time.
pub fn set_variables(variables: &[(&str, &OsStr)]) {
    let _turn = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    current().store(list_with(variables), Ordering::SeqCst);
}

/// The variables in `defaults` that the user has not set.
pub fn unless_set<'a>(defaults: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a OsStr)> {
    let unset = defaults.iter().filter(|(name, _)| std::env::var_os(name).is_none());
    unset.map(|&(name, value)| (name, OsStr::new(value))).collect()
}

fn current() -> &'static AtomicPtr<*const c_char> {
    // SAFETY: `environ` is an aligned pointer that lives as long as the process. Its readers load it
    // in one instruction and get a null-terminated list that is never freed, whichever they see.
    // Whoever else writes it, through `setenv`, has promised that no other thread is reading.
    unsafe { AtomicPtr::from_ptr(&raw mut environ) }
}

fn list_with(variables: &[(&str, &OsStr)]) -> *mut *const c_char {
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
    entries.leak().as_mut_ptr()
}

#[cfg(all(test, unix))]
mod tests {
    use std::env;

    use super::*;

    #[test]
    fn variables_last_for_a_call_or_for_good() {
        let before: Vec<_> = env::vars_os().collect();
        let variables = [("DIPTYCH_ADDED", OsStr::new("1")), ("PATH", OsStr::new("/nowhere"))];
        with_variables(&variables, || {
            assert_eq!(env::var("DIPTYCH_ADDED").unwrap(), "1");
            assert_eq!(env::var("PATH").unwrap(), "/nowhere");
            assert_eq!(env::vars_os().count(), before.len() + 1);
        });
        assert_eq!(env::vars_os().collect::<Vec<_>>(), before);

        set_variables(&unless_set(&[("DIPTYCH_ADDED", "2"), ("PATH", "/nowhere")]));
        assert_eq!(env::var("DIPTYCH_ADDED").unwrap(), "2");
        assert_ne!(env::var("PATH").unwrap(), "/nowhere");
    }
}

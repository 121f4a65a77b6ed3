//! Clients of Diptych's releases. Nothing here runs: the check is that it compiles.
//!
//! An error in this crate means that a change would break a program written against a release. Restore the API, and
//! leave the client as it is. `README.md` says how a client is generated.

#![allow(dead_code, reason = "the code is only type-checked")]
#![allow(deprecated, reason = "a deprecated item must still compile")]
#![allow(
    clippy::extra_unused_lifetimes,
    clippy::implied_bounds_in_impls,
    clippy::multiple_bound_locations,
    clippy::type_complexity,
    reason = "signatures and bounds are spelled out as the release has them"
)]

mod release_82cb639;

/// The facade exports the released major version of `ndarray`.
fn check_ndarray(array: diptych::ndarray::Array2<f32>) -> ndarray::Array2<f32> {
    array
}

/// Stands for a value of any type.
const fn any<T>() -> T {
    panic!("the clients are never run")
}

/// Compiles only if the value has the type `T`.
fn expect<T>(_: T) {}

/// Stands for another value of a type that cannot be named.
fn like<T>(_: &T) -> T {
    any()
}

/// Compiles only if both values have the same type.
fn same<T>(_: &T, _: &T) {}

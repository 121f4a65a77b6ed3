//! The format, through the crate's public API.

mod atomic;
mod config;
mod parts;
mod versions;

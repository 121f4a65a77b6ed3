//! The examples and the manual's Rust code, on tiny models.

mod backbones;
mod examples;
mod manual;
mod training;

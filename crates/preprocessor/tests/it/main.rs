//! The preprocessor as its callers see it.

mod editing;
mod long_input;
mod offsets;
mod packing;
mod support;
mod transformers;

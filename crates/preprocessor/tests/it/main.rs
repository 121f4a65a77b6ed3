//! The preprocessor as its callers see it.

mod dialects;
mod editing;
mod long_input;
mod offsets;
mod packing;
mod public_data;
mod sentence_piece;
mod support;
mod transformers;

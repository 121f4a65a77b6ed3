//! The property tests, as one program, so that the workspace is linked once for all of them.

mod batch_independence;
mod corpus;
mod damaged_models;
mod decoder;
mod manifests;
mod offsets;
mod packing;
mod save_load;
mod windows;

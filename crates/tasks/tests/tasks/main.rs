//! The heads against transformers, PyTorch and brute force, and their jobs on tiny models.

mod crf;
mod families;
mod imported;
mod losses;
mod mixed;
mod own_loop;
mod refusals;
mod support;
mod tf_hub;
mod training;
mod whole;

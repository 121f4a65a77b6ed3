//! Other people's files as plain data. Nothing here runs code from a file, or needs TensorFlow or Python.

pub mod checkpoint;
pub mod checksum;
pub mod pickle;
pub mod saved_model;
pub mod tfrecord;

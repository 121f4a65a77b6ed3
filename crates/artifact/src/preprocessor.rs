//! The configuration of a preprocessor artifact.

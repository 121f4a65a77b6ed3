//! Reads users' data files as records.

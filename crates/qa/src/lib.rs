//! Extractive question answering: windows, span head, decoding and metrics.

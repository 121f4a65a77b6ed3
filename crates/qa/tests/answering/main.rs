//! Question answering through the public API, on made-up logits and on tiny models.

mod abstaining;
mod decoding;
mod files;
mod metrics;
mod models;
mod notices;
mod public_data;
mod sentences;
mod support;
mod windows;

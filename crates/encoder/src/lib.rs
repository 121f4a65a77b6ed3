//! BERT-family encoders on a choice of engines.

#[doc(hidden)]
pub mod network;

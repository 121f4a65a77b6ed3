//! Fine-tuning: a reader's examples, the encoder as backbone, and a head's loss.

mod error;
pub mod step;

pub use error::Error;

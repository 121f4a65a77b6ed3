//! Predicting masked tokens: continued pre-training, and filling a mask.

mod filler;
mod head;
mod masking;
mod task;
mod windows;

pub(crate) use filler::DEFAULT_CANDIDATES;
pub use filler::{Candidate, MaskFiller};
pub use head::MaskedLmHead;
pub use task::MaskedLmTask;
pub use windows::MaskWindows;

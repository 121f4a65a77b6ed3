//! The input pipeline: a reader's examples go to disk once, and come back in batches ahead of the step.

mod batches;
mod cache;
mod distinct;
mod reader;
mod record;
mod shuffle;

pub use batches::Batches;
pub use cache::Examples;
pub use reader::{ContentDigest, Reader};
pub(crate) use shuffle::Shuffle;

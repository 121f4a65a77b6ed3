//! Importing and inspecting models, their cache, and the engines' runtimes.

pub use diptych_hub::{CachedModel, Error, Hub, ImportOptions, Inspection, cache_root};
pub use diptych_runtimes::{
    Origin as RuntimeOrigin, Runtime, RuntimeError, Status as RuntimeStatus,
};

//! Work that takes too long for a thread that serves connections.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::limits::core_count;
use crate::readout::catching_panics;
use crate::refusal::{Refusal, Result};

/// A permit for each core, so that one kind of work does not crowd out the network and the connections.
pub(crate) struct Cores(Arc<Semaphore>);

impl Cores {
    pub fn new() -> Self {
        Self(Semaphore::new(core_count()).into())
    }

    /// Does small `work` on this thread, and large work on one that serves no connections.
    pub async fn compute<T: Send + 'static>(
        &self,
        is_large: bool,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !is_large {
            return catching_panics(work);
        }
        let core = Arc::clone(&self.0).acquire_owned().await;
        let computing = tokio::task::spawn_blocking(move || {
            let _held = core;
            catching_panics(work)
        });
        computing.await.map_err(Refusal::failed)?
    }
}

//! Data parallelism: the devices and processes that share each batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The devices that train together. Each worker is a process, and has as many as every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    /// The devices of one worker.
    pub per_worker: usize,
    /// The number of workers.
    pub workers: usize,
    /// This worker's index. Worker 0 is the chief.
    pub worker: usize,
}

impl Replicas {
    /// This many devices on each worker of `cluster`, or on the only one.
    pub fn new(per_worker: usize, cluster: Option<&Cluster>) -> Self {
        let (workers, worker) = cluster.map_or((1, 0), |own| (own.addresses.len(), own.worker));
        Self { per_worker, workers, worker }
    }

    /// `count` devices, all in this process.
    pub fn local(count: usize) -> Self {
        Self::new(count, None)
    }

    /// The number of devices over all workers.
    pub fn total(self) -> usize {
        self.per_worker * self.workers
    }

    /// The indices of this worker's devices among all.
    pub fn own(self) -> Range<usize> {
        self.worker * self.per_worker..(self.worker + 1) * self.per_worker
    }
}

/// The processes of a job on several machines, as one of them sees it.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// Each worker's `host:port`, starting with the chief's.
    pub addresses: Vec<String>,
    /// This worker's index.
    pub worker: usize,
    /// How long a worker may be silent before it counts as lost.
    pub timeout: Duration,
    /// Once any worker's is set, every worker's is within moments, whatever they are doing.
    pub stop_flag: Arc<AtomicBool>,
}

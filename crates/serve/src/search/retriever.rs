//! The snapshot of an index that requests search, which follows the index's updates.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use diptych_search::{EmbedderRecord, Hit, Index, Snapshot};
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge, exponential_buckets};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::cores::Cores;
use crate::metrics::{Metrics, registered};
use crate::refusal::{Refusal, Result};

/// How long a request waits while another looks for an update. A small update is open by then, so it is never missed.
const UPDATE_WAIT: Duration = Duration::from_millis(50);
/// Finding the damage in an update can take a second of reading, so the next try waits this many times as long.
const PAUSE_FACTOR: u32 = 10;

pub(super) struct Retriever {
    shared: Arc<Shared>,
    /// One request at a time looks for an update.
    updater: Arc<Mutex<Updater>>,
    cores: Cores,
    duration: Histogram,
}

struct Shared {
    served: RwLock<Arc<Snapshot>>,
    passages: IntGauge,
    updates: IntCounter,
    is_outdated: IntGauge,
}

struct Updater {
    index: Index,
    uses_vectors: bool,
    /// The embedder that the server has loaded.
    embedder: Option<EmbedderRecord>,
    /// Why the newest index is not served, as the log was last told.
    problem: Option<String>,
    /// A request that arrived before this needs no look of its own, since a later one was taken or a failed one is paused.
    settled_until: Instant,
}

impl Retriever {
    /// If it `uses_vectors`, an update is served only if its vectors are those of the index's present embedder.
    pub fn new(index: Index, uses_vectors: bool, Metrics { registry, .. }: &Metrics) -> Self {
        let (snapshot, gauge) =
            (index.snapshot(), |name, help| registered(registry, IntGauge::new(name, help)));
        let embedder = snapshot.embedder().cloned();
        let updates = IntCounter::new("diptych_index_updates", "Updates that were taken in");
        let shared = Shared {
            passages: gauge("diptych_index_passages", "Passages in the served index"),
            is_outdated: gauge(
                "diptych_index_outdated",
                "1 while the newest index cannot be served",
            ),
            updates: registered(registry, updates),
            served: Arc::clone(&snapshot).into(),
        };
        shared.passages.set(snapshot.passage_count() as i64);
        let duration = HistogramOpts::new("diptych_retrieval_duration", "Seconds of a retrieval")
            .buckets(exponential_buckets(0.000_125, 2.0, 18).unwrap_or_default());
        Self {
            shared: shared.into(),
            updater: Arc::new(
                Updater {
                    index,
                    uses_vectors,
                    embedder,
                    problem: None,
                    settled_until: Instant::now(),
                }
                .into(),
            ),
            cores: Cores::new(),
            duration: registered(registry, Histogram::with_opts(duration)),
        }
    }

    /// The newest snapshot that can be served. While one request opens a large update, the others go on with the old one.
    pub async fn snapshot(&self) -> Arc<Snapshot> {
        let arrived = Instant::now();
        if let Ok(mut updater) = timeout(UPDATE_WAIT, Arc::clone(&self.updater).lock_owned()).await
            && updater.settled_until <= arrived
        {
            let shared = Arc::clone(&self.shared);
            // A panic leaves the served snapshot as it was.
            let _ = tokio::task::spawn_blocking(move || updater.update(&shared)).await;
        }
        self.shared.served()
    }

    /// Whether the index on disk is damaged or needs another embedder, so that an earlier one is served.
    pub fn is_outdated(&self) -> bool {
        self.shared.is_outdated.get() > 0
    }

    /// The best `count` passages, by their terms and by any `vector` of the query, and about how many bytes they hold.
    pub async fn retrieve(
        &self,
        snapshot: Arc<Snapshot>,
        query: Arc<str>,
        vector: Option<Vec<f32>>,
        count: usize,
    ) -> Result<(Vec<Hit>, usize)> {
        let duration = self.duration.clone();
        let retrieve = move || {
            let _timer = duration.start_timer();
            // The query has passed its checks, so the error is the index's. It names files, which are not for clients.
            let hits = snapshot.retrieve(&query, vector.as_deref(), count).map_err(|error| {
                log::warn!("a search of the index failed: {error}");
                Refusal::failed("the index could not be searched")
            })?;
            let bytes = hits.iter().map(held_bytes).sum();
            Ok((hits, bytes))
        };
        self.cores.compute(true, retrieve).await
    }
}

/// A record's other fields may be much larger than its text.
fn held_bytes(hit: &Hit) -> usize {
    let fields = hit.fields().and_then(|fields| serde_json::to_vec(fields).ok());
    hit.text().len() + fields.map_or(0, |json| json.len())
}

impl Shared {
    fn served(&self) -> Arc<Snapshot> {
        Arc::clone(&self.served.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Updater {
    fn update(&mut self, shared: &Shared) {
        let problem = match self.newest() {
            Ok(newest) => {
                // This copy frees the old snapshot outside the lock.
                let served = shared.served();
                if !Arc::ptr_eq(&newest, &served) {
                    let (passages, files) = (newest.passage_count(), newest.file_count());
                    if self.uses_vectors
                        && served.embedder().is_some()
                        && newest.embedder().is_none()
                    {
                        log::warn!(
                            "the index was rebuilt without vectors, so its searches are now lexical only"
                        );
                    }
                    *shared.served.write().unwrap_or_else(PoisonError::into_inner) = newest;
                    shared.passages.set(passages as i64);
                    shared.updates.inc();
                    log::info!("the index was updated: passages={passages} files={files}");
                }
                None
            }
            Err(problem) => Some(problem),
        };
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
            log::warn!("the server goes on with the index as it was, because {problem}");
        }
        shared.is_outdated.set(problem.is_some().into());
        self.problem = problem;
    }

    fn newest(&mut self) -> Result<Arc<Snapshot>, String> {
        let started = Instant::now();
        self.settled_until = started;
        if let Err(error) = self.index.refresh() {
            self.settled_until = Instant::now() + PAUSE_FACTOR * started.elapsed();
            return Err(format!("it cannot open the new one: {error}"));
        }
        let newest = self.index.snapshot();
        match newest.embedder().filter(|_| self.uses_vectors) {
            Some(new) if !self.embedder.as_ref().is_some_and(|own| own.embeds_queries_like(new)) => {
                Err("the new one was built with another embedder or query prompt\nhelp: restart the server".into())
            }
            _ => Ok(newest),
        }
    }
}

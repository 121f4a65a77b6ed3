//! The way of one request to a model: read, prepare, queue, finish.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use axum::body::Body;
use diptych_encoder::tokens::check_row;
use tokio::sync::Semaphore;

use crate::body::{self, Reply, Reservation};
use crate::call::Call;
use crate::catalog::Catalog;
use crate::limits::{Limits, core_count};
use crate::metrics::{Metrics, Tally, Visit};
use crate::readout::{Row, catching_panics};
use crate::refusal::{Refusal, Result};
use crate::route::Post;
use crate::work::Work;

/// Up to these sizes, tokenizing a body or writing a reply takes less time than handing it to another thread is worth.
const INLINE_BODY_BYTES: usize = 8 << 10;
const INLINE_OUTPUT_VALUES: usize = 8 << 10;
/// A number takes 4 bytes in an output, and about 12 in JSON.
const BYTES_FOR_A_VALUE: usize = 16;

/// The model and the head that a request's path names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub model: Option<String>,
    pub head: Option<String>,
}

/// What all requests share.
pub(crate) struct Exchange {
    pub catalog: Catalog,
    pub limits: Limits,
    pub metrics: Arc<Metrics>,
    buffered_bytes: Arc<AtomicUsize>,
    /// A permit for each large body that is being tokenized, or waits for that.
    large_bodies: Semaphore,
    /// Large bodies and large replies take turns apart, so that a finished request never waits behind new ones.
    tokenizing: Cores,
    replying: Cores,
}

/// A request that has passed its checks.
struct Prepared {
    work: Work<Vec<u8>>,
    tally: Tally,
    output_values: usize,
}

impl Exchange {
    pub fn new(catalog: Catalog, limits: Limits, metrics: Arc<Metrics>) -> Self {
        let large_bodies = Semaphore::new(limits.max_concurrent_requests);
        let (buffered_bytes, tokenizing, replying) = (Arc::default(), Cores::new(), Cores::new());
        Self { catalog, limits, metrics, buffered_bytes, large_bodies, tokenizing, replying }
    }

    /// The reply to `body`. If this future is dropped, as it is when the client goes, so are the rows that wait.
    pub async fn answer(
        self: &Arc<Self>,
        post: &Arc<Post>,
        names: Names,
        body: Body,
        visit: &mut Visit<'_>,
    ) -> Result<Reply> {
        let mut memory = Reservation::new(&self.buffered_bytes, &self.limits);
        let body = body::read(body, &self.limits, &mut memory).await?;

        let (arrived, body_bytes) = (Instant::now(), body.len());
        let is_large = body_bytes > INLINE_BODY_BYTES;
        let waiting = is_large.then(|| self.large_bodies.try_acquire()).transpose();
        let waiting = waiting
            .map_err(|_| Refusal::overloaded("the server is overloaded with large bodies"))?;
        let (exchange, post) = (Arc::clone(self), Arc::clone(post));
        let Prepared { work, tally, output_values } = self
            .tokenizing
            .compute(is_large, move || exchange.prepare(&*post, &names, &body))
            .await?;
        drop(waiting);
        (visit.model, visit.tally, visit.tokens) =
            (Some(work.model.name.clone()), tally, work.token_count());

        let Work { model, rows, finish, .. } = work;
        let _in_hand = model.admit(&rows, &self.limits)?;
        memory.grow_to(body_bytes + output_values * BYTES_FOR_A_VALUE)?;
        let queued = Instant::now();
        let (outputs, started) = match &model.encoder {
            Some(encoder) if !rows.is_empty() => {
                self.metrics.observe_rows(&model.name, rows.iter().map(Row::len));
                encoder.queue.submit(rows, &self.limits)?.outputs().await?
            }
            _ => (Vec::new(), queued),
        };
        visit.stages = [queued - arrived, started - queued, started.elapsed()];

        let is_large = is_large || output_values > INLINE_OUTPUT_VALUES;
        Reply::new(
            self.replying.compute(is_large, move || finish(outputs)).await?,
            memory,
            &self.limits,
        )
    }

    /// Tokenizes the request and checks each row, so that nothing in it can fail a pass that it shares with others.
    fn prepare(&self, post: &Post, names: &Names, body: &str) -> Result<Prepared> {
        let scope = self.catalog.scope(names.model.as_deref(), names.head.as_deref())?;
        let call = Call { scope, limits: &self.limits, body, tally: &Default::default() };
        let work = post(&call)?;
        call.check_tokens(work.token_count())?;
        let mut output_values = work.extra_values;
        for (index, row) in work.rows.iter().enumerate() {
            let encoder = work.model.served_encoder()?;
            let readout = encoder.queue.readout(row.readout);
            let (length, most) = (row.len(), encoder.max_row_length.min(readout.max_row_length()));
            if length > most {
                let problem = format!(
                    "row {index} has {length} tokens, and this job is served for up to {most}"
                );
                return Err(Refusal::invalid(problem, "shorten it"));
            }
            check_row(&encoder.encoder().backbone().spec, index, &row.word_ids, &row.type_ids)?;
            output_values += readout.output_values(row);
        }
        call.check_output(output_values)?;
        Ok(Prepared { work, tally: call.tally.get(), output_values })
    }
}

/// A permit for each core, so that large bodies and replies do not crowd out the network and the connections.
struct Cores(Arc<Semaphore>);

impl Cores {
    fn new() -> Self {
        Self(Semaphore::new(core_count()).into())
    }

    /// Does small `work` on this thread, and large work on one that serves no connections.
    async fn compute<T: Send + 'static>(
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

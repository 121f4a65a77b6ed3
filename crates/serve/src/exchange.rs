//! The way of one request: read its body, and then take each stage through prepare, queue and finish.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use axum::body::Body;
use diptych_encoder::tokens::check_row;
use tokio::sync::Semaphore;

use crate::body::{self, Reply, Reservation};
use crate::call::Call;
use crate::catalog::Catalog;
use crate::cores::Cores;
use crate::limits::Limits;
use crate::metrics::{Metrics, Visit};
use crate::readout::Row;
use crate::refusal::{Refusal, Result};
use crate::work::Work;

/// Up to these sizes, tokenizing text or writing a reply takes less time than handing it to another thread is worth.
const INLINE_TEXT_BYTES: usize = 8 << 10;
const INLINE_OUTPUT_VALUES: usize = 8 << 10;
/// A number takes 4 bytes in an output, and about 12 in JSON.
const BYTES_FOR_A_VALUE: usize = 16;

/// The bytes of a reply, once they are ready.
pub(crate) type Pending<'a> = Pin<Box<dyn Future<Output = Result<Vec<u8>>> + Send + 'a>>;
/// A route's way from a request, through its stages, to the reply.
pub(crate) type Post = dyn for<'a> Fn(&'a mut Stages<'_, '_>) -> Pending<'a> + Send + Sync;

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

impl Exchange {
    pub fn new(catalog: Catalog, limits: Limits, metrics: Arc<Metrics>) -> Self {
        let large_bodies = Semaphore::new(limits.max_concurrent_requests);
        let (buffered_bytes, tokenizing, replying) = (Arc::default(), Cores::new(), Cores::new());
        Self { catalog, limits, metrics, buffered_bytes, large_bodies, tokenizing, replying }
    }

    /// The reply to `body`. If this future is dropped, as it is when the client goes, so are the rows that wait, and
    /// no later stage begins.
    pub async fn answer(
        self: &Arc<Self>,
        post: &Post,
        names: Names,
        body: Body,
        visit: &mut Visit<'_>,
    ) -> Result<Reply> {
        let mut memory = Reservation::new(&self.buffered_bytes, &self.limits);
        let body = body::read(body, &self.limits, &mut memory).await?;
        let (text_bytes, request) = (body.len(), Arc::new((names, body)));
        let mut stages = Stages { exchange: self, request, text_bytes, memory, visit };
        let reply = post(&mut stages).await?;
        Reply::new(reply, stages.memory, &self.limits)
    }
}

/// A request whose body is read. Most routes [run](Self::run) one stage, and a search runs one for each of its models.
pub(crate) struct Stages<'a, 'v> {
    exchange: &'a Arc<Exchange>,
    /// The names in its path, and its body.
    request: Arc<(Names, String)>,
    /// The bytes of its body, and of any text that it has gathered since.
    text_bytes: usize,
    memory: Reservation,
    pub visit: &'a mut Visit<'v>,
}

impl Stages<'_, '_> {
    /// Takes the work that `prepare` gives through its model's queue.
    pub async fn run<T: Send + 'static>(
        &mut self,
        prepare: impl FnOnce(&Call<'_>) -> Result<Work<T>> + Send + 'static,
    ) -> Result<T> {
        let (work, output_values) = self.prepare(move |call| checked(call, prepare(call)?)).await?;
        self.visit.model = Some(work.model.name.clone());
        self.visit.tokens += work.token_count();

        let Exchange { limits, metrics, .. } = &**self.exchange;
        let Work { model, rows, finish, .. } = work;
        let _in_hand = model.admit(&rows, limits)?;
        self.memory.grow_to(self.text_bytes + output_values * BYTES_FOR_A_VALUE)?;
        let queued = Instant::now();
        let (outputs, started) = match &model.encoder {
            Some(encoder) if !rows.is_empty() => {
                metrics.observe_rows(&model.name, rows.iter().map(Row::len));
                encoder.queue.submit(rows, limits)?.outputs().await?
            }
            _ => (Vec::new(), queued),
        };
        self.visit.times.queue += started - queued;
        self.visit.times.inference += started.elapsed();
        self.finish(output_values, move || finish(outputs)).await
    }

    /// Parses or tokenizes, on a thread that serves no connections if the request has much text.
    pub async fn prepare<T: Send + 'static>(
        &mut self,
        prepare: impl FnOnce(&Call<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (started, is_large) = (Instant::now(), self.text_bytes > INLINE_TEXT_BYTES);
        let waiting = is_large.then(|| self.exchange.large_bodies.try_acquire()).transpose();
        let _waiting = waiting
            .map_err(|_| Refusal::overloaded("the server is overloaded with large bodies"))?;
        let (exchange, request) = (Arc::clone(self.exchange), Arc::clone(&self.request));
        let tally = Cell::new(self.visit.tally);
        let preparing = self.exchange.tokenizing.compute(is_large, move || {
            let (Names { model, head }, body) = &*request;
            let scope = exchange.catalog.scope(model.as_deref(), head.as_deref())?;
            let prepared = prepare(&Call { scope, limits: &exchange.limits, body, tally: &tally })?;
            Ok((prepared, tally.get()))
        });
        let (prepared, tally) = preparing.await?;
        self.visit.tally = tally;
        self.visit.times.tokenization += started.elapsed();
        Ok(prepared)
    }

    /// Makes a result from the request's text and from outputs that have this many numbers.
    pub async fn finish<T: Send + 'static>(
        &mut self,
        output_values: usize,
        finish: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let is_large = self.text_bytes > INLINE_TEXT_BYTES || output_values > INLINE_OUTPUT_VALUES;
        self.exchange.replying.compute(is_large, finish).await
    }

    /// Counts text that the request now holds besides its body, such as the passages that a search found.
    pub fn hold_text(&mut self, bytes: usize) -> Result<()> {
        self.text_bytes += bytes;
        self.memory.grow_to(self.text_bytes)
    }
}

/// The `work` and the numbers in its outputs. Each row is checked, so that it cannot fail a pass that it shares with others.
fn checked<T: 'static>(call: &Call<'_>, work: Work<T>) -> Result<(Work<T>, usize)> {
    call.check_tokens(work.token_count())?;
    let mut output_values = work.extra_values;
    for (index, row) in work.rows.iter().enumerate() {
        let encoder = work.model.served_encoder()?;
        let readout = encoder.queue.readout(row.readout);
        let (length, most) = (row.len(), encoder.max_row_length.min(readout.max_row_length()));
        if length > most {
            let problem =
                format!("row {index} has {length} tokens, and this job is served for up to {most}");
            return Err(Refusal::invalid(problem, "shorten it"));
        }
        check_row(&encoder.encoder().backbone().spec, index, &row.word_ids, &row.type_ids)?;
        output_values += readout.output_values(row);
    }
    call.check_output(output_values)?;
    Ok((work, output_values))
}

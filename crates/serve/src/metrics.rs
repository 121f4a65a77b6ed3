//! What a server tells its operator: Prometheus metrics under TEI's names, and a log line for each request.
//!
//! Every label and every word of the log is the server's own, so neither holds anything that a client wrote.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderValue};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry,
    TextEncoder, exponential_buckets,
};

/// The `log` target of the line for each request, which has the level `info`.
pub const REQUEST_LOG_TARGET: &str = "diptych::serve::requests";

/// nginx's status for a request whose client left before the reply.
const CLIENT_GONE: (u16, Option<&str>) = (499, Some("client_gone"));

pub(crate) struct Metrics {
    pub registry: Registry,
    responses: IntCounterVec,
    requests: IntCounterVec,
    successes: IntCounterVec,
    failures: IntCounterVec,
    truncated: IntCounterVec,
    queue_size: IntGaugeVec,
    queue_tokens: IntGaugeVec,
    /// Of a whole request, and then of each of its [`Times`].
    durations: [HistogramVec; 4],
    input_length: HistogramVec,
    batch_size: HistogramVec,
    batch_tokens: HistogramVec,
}

/// The metrics of one model's passes.
pub(crate) struct PassMetrics {
    size: Histogram,
    tokens: Histogram,
}

impl PassMetrics {
    pub fn observe(&self, rows: usize, tokens: usize) {
        self.size.observe(rows as f64);
        self.tokens.observe(tokens as f64);
    }
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            registered(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauge = |name: &str, help: &str| {
            registered(&registry, IntGaugeVec::new(Opts::new(name, help), &["model"]))
        };
        let histogram = |name: &str, help: &str, least: f64| {
            let buckets = exponential_buckets(least, 2.0, 18).unwrap_or_default();
            let options = HistogramOpts::new(name, help).buckets(buckets);
            registered(&registry, HistogramVec::new(options, &["model"]))
        };
        let durations = [
            ("te_request_duration", "Seconds from a request's head to its reply"),
            ("te_request_tokenization_duration", "Seconds of parsing and tokenizing"),
            ("te_request_queue_duration", "Seconds until a request's first pass"),
            ("te_request_inference_duration", "Seconds from a request's first pass to its last"),
        ];
        Self {
            responses: counter("diptych_http_responses", "Replies", &["route", "status"]),
            requests: counter("te_request_count", "Requests to a model", &["model", "method"]),
            successes: counter("te_request_success", "Results", &["model", "method"]),
            failures: counter("te_request_failure", "Requests without a result", &["err"]),
            truncated: counter("diptych_truncated_inputs", "Inputs that were cut", &["model"]),
            queue_size: gauge("te_queue_size", "Rows that wait"),
            queue_tokens: gauge("diptych_queue_tokens", "Tokens that wait"),
            durations: durations.map(|(name, help)| histogram(name, help, 0.000_5)),
            input_length: histogram("te_request_input_length", "Tokens in a row", 1.0),
            batch_size: histogram("te_batch_next_size", "Rows in a pass", 1.0),
            batch_tokens: histogram("te_batch_next_tokens", "Tokens in a pass", 1.0),
            registry,
        }
    }

    pub fn passes(&self, model: &str) -> PassMetrics {
        let [size, tokens] =
            [&self.batch_size, &self.batch_tokens].map(|it| it.with_label_values(&[model]));
        PassMetrics { size, tokens }
    }

    pub fn observe_rows(&self, model: &str, lengths: impl Iterator<Item = usize>) {
        let histogram = self.input_length.with_label_values(&[model]);
        lengths.for_each(|length| histogram.observe(length as f64));
    }

    /// The metrics as text, given each model's name with the rows and tokens in its queue.
    pub fn text<'a>(&self, queues: impl Iterator<Item = (&'a str, (usize, usize))>) -> String {
        for (model, (rows, tokens)) in queues {
            self.queue_size.with_label_values(&[model]).set(rows as i64);
            self.queue_tokens.with_label_values(&[model]).set(tokens as i64);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

pub(crate) fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    made: prometheus::Result<C>,
) -> C {
    let registered = made.and_then(|it| registry.register(Box::new(it.clone())).map(|()| it));
    registered.expect("the metrics' names are valid and distinct")
}

/// What the reply's headers and the log say of a request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub inputs: usize,
    pub characters: usize,
    pub truncated: usize,
}

/// Where a request's time went, over all of its stages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    pub tokenization: Duration,
    pub queue: Duration,
    pub inference: Duration,
}

/// One request, which is counted and logged when this is dropped. That also happens if its client goes.
pub(crate) struct Visit<'a> {
    metrics: &'a Metrics,
    method: &'a str,
    /// The route's path, with its placeholders.
    pub route: &'a str,
    client: Option<SocketAddr>,
    started: Instant,
    /// The model of its latest stage.
    pub model: Option<String>,
    pub tally: Tally,
    pub tokens: usize,
    /// The passages that the index gave.
    pub passages: Option<usize>,
    pub times: Times,
    /// The status, and the label of any refusal.
    pub outcome: (u16, Option<&'static str>),
}

impl<'a> Visit<'a> {
    pub fn new(
        metrics: &'a Metrics,
        method: &'a str,
        route: &'a str,
        client: Option<SocketAddr>,
    ) -> Self {
        let (model, tally, tokens, passages, times) = Default::default();
        let (started, outcome) = (Instant::now(), CLIENT_GONE);
        Self {
            metrics,
            method,
            route,
            client,
            started,
            model,
            tally,
            tokens,
            passages,
            times,
            outcome,
        }
    }

    /// Adds TEI's headers, and those that name the model and report truncation.
    pub fn report_in(&self, headers: &mut HeaderMap) {
        if self.method != "POST" {
            return;
        }
        let milliseconds = |time: Duration| time.as_millis() as usize;
        let [tokenization, queue, inference] =
            [self.times.tokenization, self.times.queue, self.times.inference].map(milliseconds);
        let total = milliseconds(self.started.elapsed());
        let counts = [
            ("x-compute-tokens", self.tokens),
            ("x-compute-characters", self.tally.characters),
            ("x-total-time", total),
            ("x-compute-time", total),
            ("x-tokenization-time", tokenization),
            ("x-queue-time", queue),
            ("x-inference-time", inference),
        ];
        let truncated =
            Some(("x-truncated-inputs", self.tally.truncated)).filter(|(_, it)| *it > 0);
        for (name, count) in counts.into_iter().chain(truncated) {
            headers.insert(name, count.into());
        }
        if let Some(Ok(model)) = self.model.as_ref().map(HeaderValue::try_from) {
            headers.insert("x-model", model);
        }
    }

    fn count(&self, elapsed: Duration) {
        let (metrics, (status, refusal)) = (self.metrics, self.outcome);
        metrics.responses.with_label_values(&[self.route, &status.to_string()]).inc();
        if self.method != "POST" {
            return;
        }
        // A request that was refused before it reached a model counts too, or failures could outnumber requests.
        let model = self.model.as_deref().unwrap_or_default();
        let labels = [model, if self.tally.inputs > 1 { "batch" } else { "single" }];
        metrics.requests.with_label_values(&labels).inc();
        if let Some(label) = refusal {
            metrics.failures.with_label_values(&[label]).inc();
        } else {
            metrics.successes.with_label_values(&labels).inc();
            metrics.truncated.with_label_values(&[model]).inc_by(self.tally.truncated as u64);
            let Times { tokenization, queue, inference } = self.times;
            for (histogram, time) in
                metrics.durations.iter().zip([elapsed, tokenization, queue, inference])
            {
                histogram.with_label_values(&[model]).observe(time.as_secs_f64());
            }
        }
    }

    fn line(&self, elapsed: Duration) -> String {
        let Self { method, route, tokens, outcome: (status, refusal), .. } = self;
        let Tally { inputs, truncated, .. } = self.tally;
        let parts = [
            Some(format!("{method} {route} {status} {:.1} ms", elapsed.as_secs_f64() * 1e3)),
            self.client.map(|client| format!("client={}", client.ip())),
            self.model
                .as_ref()
                .map(|model| format!("model={model} inputs={inputs} tokens={tokens}")),
            self.passages.map(|passages| format!("passages={passages}")),
            (truncated > 0).then(|| format!("truncated={truncated}")),
            refusal.map(|label| format!("error={label}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let elapsed = self.started.elapsed();
        self.count(elapsed);
        log::info!(target: REQUEST_LOG_TARGET, "{}", self.line(elapsed));
    }
}

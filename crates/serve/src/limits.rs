//! What a server takes from its clients. docs/serving.md explains each limit.

use std::time::Duration;

use crate::error::Error;

/// The most numbers that the network may give for one request. As JSON they take about 50 MB.
pub(crate) const MAX_OUTPUT_VALUES: usize = 1 << 22;
/// The most numbers that the network may compute for one row, which only a masked LM comes near. They take 512 MiB.
pub(crate) const MAX_ROW_VALUES: usize = 1 << 27;
/// The most answers to one question.
pub(crate) const MAX_ANSWERS: usize = 100;
/// The most tokens in an answer, with which the decoder's work grows.
pub(crate) const MAX_ANSWER_TOKENS: usize = 512;

/// The part of a `limit` that requests of more than one pass may take. The rest is kept for short ones.
pub(crate) fn for_long(limit: usize) -> usize {
    limit - limit / 4
}

pub(crate) fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_body_bytes: usize,
    pub max_inputs: usize,
    pub max_concurrent_requests: usize,
    pub max_queued_tokens: usize,
    /// If it is unset, each model's engine chooses.
    pub max_batch_tokens: Option<usize>,
    pub client_timeout: Duration,
    pub auto_truncate: bool,
}

impl Default for Limits {
    /// These admit the largest request that OpenAI's API does: 2,048 inputs and 300,000 tokens.
    fn default() -> Self {
        Self {
            max_body_bytes: 2_000_000,
            max_inputs: 2048,
            max_concurrent_requests: 512,
            max_queued_tokens: 1 << 19,
            max_batch_tokens: None,
            client_timeout: Duration::from_secs(30),
            auto_truncate: true,
        }
    }
}

impl Limits {
    /// The most bytes that large bodies and replies may hold at one time.
    pub fn max_buffered_bytes(&self) -> usize {
        (256 << 20).max(self.max_body_bytes.saturating_mul(4))
    }

    pub fn check(&self) -> Result<(), Error> {
        const MOST: usize = 1 << 30;
        for (name, value) in [
            ("max_body_bytes", self.max_body_bytes),
            ("max_inputs", self.max_inputs),
            ("max_concurrent_requests", self.max_concurrent_requests),
            ("max_queued_tokens", self.max_queued_tokens),
            ("max_batch_tokens", self.max_batch_tokens.unwrap_or(1)),
        ] {
            if !(1..=MOST).contains(&value) {
                return Err(Error::setting(format!("{name} is {value}"), "set it to 1 to 2^30"));
            }
        }
        let timeout = self.client_timeout;
        if timeout.is_zero() || timeout > Duration::from_secs(86_400) {
            let remedy = "set it above 0, and to at most a day";
            return Err(Error::setting(format!("client_timeout is {timeout:?}"), remedy));
        }
        Ok(())
    }
}

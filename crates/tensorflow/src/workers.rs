//! The link to a cluster's other workers.
//!
//! A sum may rightly wait for hours, while the chief evaluates, so it has no time limit. Instead
//! each worker's heartbeat thread joins a small sum every second, and a wait ends when those stop.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use diptych_graph::{Array, Cluster, DType, EngineError, TensorType};
use tensorflow::{Code, DataType, Output, Session, Status};

use crate::builder::{Builder, Group};
use crate::failure;
use crate::run::Run;
use crate::tensor::HostTensor;

const HOSTS_GROUP_KEY: usize = 2;
const HEARTBEAT_SEQUENCE_KEY: i64 = 1;
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
const POLL_PERIOD: Duration = Duration::from_millis(250);
/// Lets this worker's server deliver its part of the last sum before the process ends.
const LINGER: Duration = Duration::from_millis(500);

pub(crate) struct Workers {
    cluster: Cluster,
    session: Arc<Session>,
    host: String,
    pulse: Arc<Pulse>,
    /// The placeholder and the result of a sum over the hosts, by its length.
    sums: HashMap<usize, (Output, Output)>,
}

#[derive(Default)]
struct Pulse {
    beats: AtomicU64,
    fault: OnceLock<String>,
}

impl Workers {
    /// Starts the heartbeat, and waits until every worker has come.
    pub fn meet(
        cluster: Cluster,
        session: Arc<Session>,
        host: String,
        builder: &mut Builder,
    ) -> Result<Self, EngineError> {
        let mut workers =
            Self { cluster, session, host, pulse: Arc::default(), sums: HashMap::new() };
        let beat = Run {
            sequence_key: Some(HEARTBEAT_SEQUENCE_KEY),
            ..workers.sum_run(vec![0.0], builder)?
        };
        workers.sums.clear();
        let (session, pulse) = (Arc::clone(&workers.session), Arc::downgrade(&workers.pulse));
        let stop_flag = Arc::clone(&workers.cluster.stop_flag);
        thread::spawn(move || keep_beating(beat, &session, &pulse, &stop_flag));
        log::info!("waiting for the other workers");
        workers.sum(vec![0.0], builder)?;
        Ok(workers)
    }

    /// The sums of every worker's `values`.
    pub fn sum(
        &mut self,
        values: Vec<f32>,
        builder: &mut Builder,
    ) -> Result<Vec<f32>, EngineError> {
        let run = self.sum_run(values, builder)?;
        let sums = self.run(run)?.map_err(|status| self.lost(&status.to_string()))?;
        Ok(sums.into_iter().filter_map(Array::into_f32).flatten().collect())
    }

    /// Makes a run that needs every worker. The outer error is that one is lost; the run's thread is
    /// then left behind, because TensorFlow cannot be made to give up.
    pub fn run(&self, run: Run) -> Result<Result<Vec<Array>, Status>, EngineError> {
        let (session, (sender, receiver)) = (Arc::clone(&self.session), channel());
        thread::spawn(move || sender.send(run.on(&session)));
        // Silence is counted in polls, so that time in which this process was suspended is left out.
        let (mut beats, mut silence) = (0, Duration::ZERO);
        loop {
            match receiver.recv_timeout(POLL_PERIOD) {
                Ok(Err(status))
                    if matches!(
                        status.code(),
                        Code::Unavailable | Code::Aborted | Code::Cancelled
                    ) =>
                {
                    return Err(self.lost(&status.to_string()));
                }
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(self.lost("the run's thread ended"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let before = std::mem::replace(&mut beats, self.pulse.beats.load(Ordering::Relaxed));
            silence = if beats == before { silence + POLL_PERIOD } else { Duration::ZERO };
            if let Some(fault) = self.pulse.fault.get() {
                return Err(self.lost(fault));
            } else if silence > self.cluster.timeout + HEARTBEAT_PERIOD {
                return Err(self.lost(&format!(
                    "one has not answered for {} s",
                    self.cluster.timeout.as_secs()
                )));
            }
        }
    }

    fn sum_run(&mut self, values: Vec<f32>, builder: &mut Builder) -> Result<Run, EngineError> {
        let (length, group) =
            (values.len(), Group { key: HOSTS_GROUP_KEY, size: self.cluster.addresses.len() });
        let (placeholder, sum) = match self.sums.entry(length) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let nodes = builder.placeholder(DataType::Float, &[length]).and_then(|term| {
                    Ok((term.clone(), builder.sum_over(group, &[(&self.host, term)])?.remove(0)))
                });
                place
                    .insert(nodes.map_err(|status| failure("join the other workers", status))?)
                    .clone()
            }
        };
        Ok(Run {
            feeds: vec![(placeholder, HostTensor::new(Array::f32([length], values)))],
            fetches: vec![(sum, TensorType::new(DType::F32, [length]))],
            ..Run::default()
        })
    }

    fn lost(&self, cause: &str) -> EngineError {
        let action = format!("reach every worker ({})", self.cluster.addresses.join(", "));
        // TensorFlow leads with the worker that noticed, and follows the cause with gRPC's own details.
        let cause = cause.lines().find(|line| !line.contains("From /job:")).unwrap_or(cause);
        failure(action, cause).with_help(
            "see the other workers' messages, and start them all again with --resume (`resume` in Rust); \
             if one is only slow to start, raise --worker-timeout (`worker_timeout` in Rust)",
        )
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        thread::sleep(LINGER);
    }
}

/// Each heartbeat sums the workers' stop flags.
fn keep_beating(mut beat: Run, session: &Session, pulse: &Weak<Pulse>, stop_flag: &AtomicBool) {
    loop {
        beat.feeds[0].1 =
            HostTensor::new(Array::f32([1], vec![stop_flag.load(Ordering::Relaxed).into()]));
        let result = beat.on(session);
        let Some(pulse) = pulse.upgrade() else { return };
        match result {
            Ok(stops) => {
                stop_flag.fetch_or(stops != [Array::f32([1], vec![0.0])], Ordering::Relaxed)
            }
            Err(status) => return drop(pulse.fault.set(status.to_string())),
        };
        pulse.beats.fetch_add(1, Ordering::Relaxed);
        drop(pulse);
        thread::sleep(HEARTBEAT_PERIOD);
    }
}

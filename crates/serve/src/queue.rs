//! A model's queue: it admits the rows of requests, and its threads run them through the network.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::limits::{Limits, for_long};
use crate::metrics::PassMetrics;
use crate::readout::{Outputs, Readout, ReadoutId, Row};
use crate::refusal::{Refusal, Result};
use crate::schedule::{Finished, Schedule, Taken};

/// How often an idle engine that has failed is tried again.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A row of more tokens than this, and than a pass's budget, is a long one.
const LONG_ROW: usize = 1024;
/// A long row must reach the engine first. Otherwise a thread of a short pass could take it up, and hold that pass back.
const HEAD_START: Duration = Duration::from_millis(5);

/// Dropping it ends its threads.
pub(crate) struct Queue {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

struct Shared {
    readouts: Vec<Readout>,
    longest_usual_row: usize,
    schedule: Mutex<Schedule>,
    arrived: Condvar,
    is_closed: AtomicBool,
    is_healthy: AtomicBool,
    metrics: PassMetrics,
}

/// A request's place in the queue. Dropping it drops the rows that have not yet run.
pub(crate) struct Ticket {
    results: UnboundedReceiver<Finished>,
    rows: usize,
}

impl Queue {
    /// Starts `passes` threads, each of which runs one pass at a time.
    pub fn start(readouts: Vec<Readout>, passes: usize, metrics: PassMetrics) -> io::Result<Self> {
        let (schedule, arrived, is_closed) = Default::default();
        let is_healthy = true.into();
        let longest_usual_row =
            readouts.iter().map(|it| it.token_budget).fold(LONG_ROW, usize::max);
        let shared = Shared {
            readouts,
            longest_usual_row,
            schedule,
            arrived,
            is_closed,
            is_healthy,
            metrics,
        };
        let mut queue = Self { shared: Arc::new(shared), workers: Vec::new() };
        for _ in 0..passes {
            let (shared, thread) = (Arc::clone(&queue.shared), std::thread::Builder::new());
            queue.workers.push(thread.name("diptych-queue".into()).spawn(move || shared.work())?);
        }
        Ok(queue)
    }

    pub fn readout(&self, ReadoutId(index): ReadoutId) -> &Readout {
        &self.shared.readouts[index]
    }

    /// Whether one pass can hold all of `rows`.
    pub fn is_short(&self, rows: &[Row]) -> bool {
        let tokens: usize = rows.iter().map(Row::len).sum();
        rows.first().is_none_or(|row| tokens <= self.readout(row.readout).token_budget)
    }

    /// Queues all of `rows` or none. It never waits.
    pub fn submit(&self, rows: Vec<Row>, limits: &Limits) -> Result<Ticket> {
        let tokens: usize = rows.iter().map(Row::len).sum();
        let room = if self.is_short(&rows) {
            limits.max_queued_tokens
        } else {
            for_long(limits.max_queued_tokens)
        };
        let (sender, results) = unbounded_channel();
        let ticket = Ticket { results, rows: rows.len() };
        let mut schedule = self.shared.schedule();
        let (_, queued) = schedule.size();
        if queued + tokens > room {
            return Err(Refusal::overloaded(format_args!(
                "the model is overloaded: {queued} tokens are waiting, which leaves no room for {tokens} more"
            )));
        }
        schedule.push(rows, sender);
        drop(schedule);
        self.shared.arrived.notify_all();
        Ok(ticket)
    }

    /// The rows and the tokens that wait.
    pub fn size(&self) -> (usize, usize) {
        self.shared.schedule().size()
    }

    /// False while the engine fails even on a blank row, as it does once its device is lost.
    pub fn is_healthy(&self) -> bool {
        self.shared.is_healthy.load(Relaxed)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.shared.raise(&self.shared.is_closed);
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl Ticket {
    /// The outputs of each row, in order, and when the first pass began.
    pub async fn outputs(mut self) -> Result<(Vec<Outputs>, Instant)> {
        let (mut all, mut first_start) = (vec![Outputs::new(); self.rows], None::<Instant>);
        for _ in 0..self.rows {
            let finished = self.results.recv().await;
            let Finished { index, outputs, started } =
                finished.ok_or_else(|| Refusal::failed("the model has stopped"))?;
            all[index] = outputs?;
            first_start = Some(first_start.map_or(started, |first| first.min(started)));
        }
        Ok((all, first_start.unwrap_or_else(Instant::now)))
    }
}

impl Shared {
    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        while !self.is_closed.load(Relaxed) {
            match &self.next_pass(usize::MAX, &self.is_closed)[..] {
                [] => {}
                long @ [only] if only.row.len() > self.longest_usual_row => {
                    self.run_beside_others(long)
                }
                pass => self.run(pass),
            }
            if !self.is_healthy.load(Relaxed) {
                self.probe();
            }
        }
    }

    /// A row of thousands of tokens takes seconds and cannot be cut, so shorter rows go on passing while it runs.
    fn run_beside_others(&self, long: &[Taken]) {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let running = std::thread::Builder::new().spawn_scoped(scope, || {
                self.run(long);
                self.raise(&is_done);
            });
            if running.is_err() {
                return self.run(long);
            }
            std::thread::sleep(HEAD_START);
            while !is_done.load(Relaxed) {
                let pass = self.next_pass(self.longest_usual_row, &is_done);
                if !pass.is_empty() {
                    self.run(&pass);
                }
            }
        });
    }

    /// Takes the waiting rows of up to `longest` tokens, with no timer: under load, requests gather while the last pass
    /// runs. The pass is empty once `is_over` is [raised](Self::raise), or if it is time for a probe.
    fn next_pass(&self, longest: usize, is_over: &AtomicBool) -> Vec<Taken> {
        let is_idle =
            |schedule: &mut Schedule| !schedule.has_row_within(longest) && !is_over.load(Relaxed);
        let waited = self.arrived.wait_timeout_while(self.schedule(), PROBE_INTERVAL, is_idle);
        let (mut schedule, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_over.load(Relaxed) {
            return Vec::new();
        }
        let pass = schedule.take(longest, |ReadoutId(index)| self.readouts[index].token_budget);
        drop(schedule);
        if !pass.is_empty() {
            self.metrics.observe(pass.len(), pass.iter().map(|taken| taken.row.len()).sum());
        }
        pass
    }

    /// Sets a `flag` that threads wait for. Under the lock, none of them is between its look at the flag and its wait.
    fn raise(&self, flag: &AtomicBool) {
        let _schedule = self.schedule();
        flag.store(true, Relaxed);
        self.arrived.notify_all();
    }

    fn run(&self, pass: &[Taken]) {
        let (started, rows) = (Instant::now(), Vec::from_iter(pass.iter().map(|taken| &taken.row)));
        let send = |taken: &Taken, outputs| {
            let _ = taken.results.send(Finished { index: taken.index, outputs, started });
        };
        match (self.readouts[rows[0].readout.0].run(&rows), pass) {
            (Ok(outputs), _) => pass.iter().zip(outputs).for_each(|(taken, it)| send(taken, it)),
            (Err(refusal), [only]) => {
                self.probe();
                send(only, Err(refusal));
            }
            // One row may have failed them all, so each runs alone.
            (Err(_), _) => {
                let wanted = pass.chunks(1).filter(|alone| !alone[0].results.is_closed());
                wanted.for_each(|alone| self.run(alone));
            }
        }
    }

    fn probe(&self) {
        let works = self.readouts[0].run(&[&Row::blank(ReadoutId(0), 2)]).is_ok();
        self.is_healthy.store(works, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use diptych_ops::Matrix;

    use super::*;
    use crate::metrics::Metrics;
    use crate::refusal::Cause;

    const POISON: i32 = 13;

    /// A network that gives each row's first id. It panics on [`POISON`] or once `is_broken`, and waits at `gate`.
    fn queue(gate: Arc<Mutex<()>>, is_broken: Arc<AtomicBool>) -> Queue {
        let network = move |rows: &[(&[i32], &[i32])]| {
            drop(gate.lock());
            assert!(!is_broken.load(Relaxed) && rows.iter().all(|(ids, _)| ids[0] != POISON));
            Ok(vec![Matrix {
                width: 1,
                values: rows.iter().map(|(ids, _)| ids[0] as f32).collect(),
            }])
        };
        let readout = Readout::new(Box::new(network), 10).unwrap();
        Queue::start(vec![readout], 1, Metrics::new().passes("test")).unwrap()
    }

    fn rows(ids: &[i32]) -> Vec<Row> {
        ids.iter().map(|&id| Row::from_ids(ReadoutId(0), vec![id; 2], vec![0; 2])).collect()
    }

    fn wait(ticket: Ticket) -> Result<Vec<f32>, Cause> {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (outputs, _) = runtime.block_on(ticket.outputs()).map_err(|refusal| refusal.cause)?;
        Ok(outputs.iter().map(|outputs| outputs[0].values[0]).collect())
    }

    /// Returns once the queue's thread has taken a pass, and so waits at the gate.
    fn occupy(queue: &Queue) -> Ticket {
        let ticket = queue.submit(rows(&[0]), &Limits::default()).unwrap();
        while queue.size() != (0, 0) {
            std::thread::yield_now();
        }
        ticket
    }

    #[test]
    fn a_row_that_fails_its_pass_fails_only_its_own_request() {
        let gate = Arc::default();
        let queue = queue(Arc::clone(&gate), Arc::default());
        let (shut, _first) = (gate.lock(), occupy(&queue));
        let requests: [&[_]; 3] = [&[1, 2], &[3, POISON], &[4]];
        let tickets = requests.map(|ids| queue.submit(rows(ids), &Limits::default()).unwrap());
        drop(shut);
        assert_eq!(tickets.map(wait), [Ok(vec![1.0, 2.0]), Err(Cause::Backend), Ok(vec![4.0])]);
        assert!(queue.is_healthy());
    }

    #[test]
    fn long_requests_leave_room_for_short_ones_and_free_theirs_when_they_go() {
        let (gate, limits) =
            (Arc::default(), Limits { max_queued_tokens: 40, ..Limits::default() });
        let queue = queue(Arc::clone(&gate), Arc::default());
        let (_shut, _first) = (gate.lock(), occupy(&queue));
        let submit = |count| queue.submit(rows(&vec![1; count]), &limits).map_err(|it| it.cause);
        let long = submit(12).unwrap();
        assert_eq!(submit(6).err(), Some(Cause::Overloaded));
        let _shorts = [submit(5).unwrap(), submit(3).unwrap()];
        assert_eq!(submit(1).err(), Some(Cause::Overloaded));
        drop(long);
        assert!(submit(6).is_ok());
    }

    #[test]
    fn short_rows_pass_while_a_long_one_runs() {
        let gate = Arc::new(Mutex::new(()));
        let own = Arc::clone(&gate);
        let network = move |rows: &[(&[i32], &[i32])]| {
            drop((rows[0].0.len() > LONG_ROW).then(|| own.lock()));
            Ok(vec![Matrix {
                width: 1,
                values: rows.iter().map(|(ids, _)| ids[0] as f32).collect(),
            }])
        };
        let readout = Readout::new(Box::new(network), 10).unwrap();
        let queue = Queue::start(vec![readout], 1, Metrics::new().passes("test")).unwrap();
        let shut = gate.lock();
        let long =
            queue.submit(vec![Row::blank(ReadoutId(0), 2000); 2], &Limits::default()).unwrap();
        while queue.size().0 > 1 {
            std::thread::yield_now();
        }
        assert_eq!(wait(queue.submit(rows(&[7]), &Limits::default()).unwrap()), Ok(vec![7.0]));
        assert_eq!(queue.size(), (1, 2000));
        drop(shut);
        assert_eq!(wait(long), Ok(vec![0.0; 2]));
    }

    #[test]
    fn an_engine_that_fails_on_everything_is_unhealthy_until_it_recovers() {
        let is_broken = Arc::new(AtomicBool::new(false));
        let queue = queue(Arc::default(), Arc::clone(&is_broken));
        is_broken.store(true, Relaxed);
        assert_eq!(
            wait(queue.submit(rows(&[1]), &Limits::default()).unwrap()),
            Err(Cause::Backend)
        );
        assert!(!queue.is_healthy());
        is_broken.store(false, Relaxed);
        while !queue.is_healthy() {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

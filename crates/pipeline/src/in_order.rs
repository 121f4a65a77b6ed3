//! Maps an iterator on several threads, keeping its order and holding only a few items at a time.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result};

/// The results, in order. Items go to the workers round-robin, and their results are taken in the same order.
///
/// The threads are its own, since waiting for rayon's from inside rayon could wait for ever. Once it is dropped, each
/// ends as it finishes its item.
pub struct InOrder<T> {
    results: Vec<Receiver<T>>,
    turn: usize,
    threads: Vec<JoinHandle<()>>,
}

impl<T: Send + 'static> InOrder<T> {
    /// Starts `work` on `items`. At least `ahead` results may wait to be taken.
    pub fn map<I: Iterator<Item: Send + 'static> + Send + 'static>(
        items: I,
        workers: usize,
        ahead: usize,
        work: impl Fn(I::Item) -> T + Send + Sync + 'static,
    ) -> Result<Self> {
        let work = Arc::new(work);
        let (mut queues, mut results, mut threads) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..workers {
            let (queue, jobs) = sync_channel(1);
            let (done, result) = sync_channel(ahead.div_ceil(workers));
            let work = Arc::clone(&work);
            threads.push(spawn(move || {
                let _ = jobs.into_iter().try_for_each(|job| done.send(work(job)));
            })?);
            queues.push(queue);
            results.push(result);
        }
        threads.push(spawn(move || {
            let _ = items.zip(queues.iter().cycle()).try_for_each(|(item, queue)| queue.send(item));
        })?);
        Ok(Self { results, turn: 0, threads })
    }
}

impl<T> Iterator for InOrder<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if let Ok(result) = self.results.get(self.turn)?.recv() {
            self.turn = (self.turn + 1) % self.results.len();
            return Some(result);
        }
        // A thread that died must not look like the end of the input.
        self.results.clear();
        self.threads.rotate_left(self.turn);
        for thread in self.threads.drain(..) {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        None
    }
}

fn spawn(run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name("diptych-pipeline".into());
    builder.spawn(run).map_err(|cause| Error::Threads { cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_on_any_number_of_workers() {
        for workers in [1, 2, 7] {
            assert!(InOrder::map(0..500, workers, 3, |n| 2 * n).unwrap().eq((0..1000).step_by(2)));
        }
    }

    #[test]
    #[should_panic(expected = "the fifth")]
    fn a_dead_worker_is_not_the_end_of_the_input() {
        InOrder::map(0..9, 3, 1, |n| assert_ne!(n, 4, "the fifth")).unwrap().for_each(drop);
    }
}

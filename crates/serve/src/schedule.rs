//! Which waiting rows go into the next pass.
//!
//! The order is self-clocked fair queueing (Golestani 1994), with tokens for bits. Every waiting request gets tokens at
//! the same rate, so a short one overtakes a long document, and no flood of short ones stops that document.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;

use crate::readout::{Outputs, ReadoutId, Row};
use crate::refusal::Result;

/// The result of one row, on its way back to its request.
pub(crate) struct Finished {
    pub index: usize,
    pub outputs: Result<Outputs>,
    /// When its pass began.
    pub started: Instant,
}

/// A row in a pass.
pub(crate) struct Taken {
    pub row: Row,
    pub index: usize,
    pub results: UnboundedSender<Finished>,
}

/// The rows of one request that still wait, of which there is at least one.
struct Waiting {
    rows: VecDeque<Row>,
    next_index: usize,
    tokens: usize,
    /// It closes when the client goes.
    results: UnboundedSender<Finished>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// By the virtual time at which the next row would end, and then by the order of arrival.
    requests: BTreeMap<(u64, u64), Waiting>,
    /// The virtual time, in tokens.
    now: u64,
    arrivals: u64,
}

impl Schedule {
    pub fn push(&mut self, rows: Vec<Row>, results: UnboundedSender<Finished>) {
        let Some(first) = rows.first() else { return };
        self.arrivals += 1;
        let (turn, tokens) = (self.now + first.len() as u64, rows.iter().map(Row::len).sum());
        let waiting = Waiting { rows: rows.into(), next_index: 0, tokens, results };
        self.requests.insert((turn, self.arrivals), waiting);
    }

    /// The rows and the tokens that wait, once those of clients that have gone are dropped.
    pub fn size(&mut self) -> (usize, usize) {
        self.requests.retain(|_, request| !request.results.is_closed());
        let add = |(rows, tokens), it: &Waiting| (rows + it.rows.len(), tokens + it.tokens);
        self.requests.values().fold((0, 0), add)
    }

    /// The next row in turn, and as many later ones of the same readout as its `budget` holds.
    pub fn take(&mut self, budget: impl Fn(ReadoutId) -> usize) -> Vec<Taken> {
        let (mut pass, mut tokens, mut passed_over) = (Vec::<Taken>::new(), 0, Vec::new());
        while let Some(((turn, arrival), mut request)) = self.requests.pop_first() {
            if request.results.is_closed() {
                continue;
            }
            let (readout, length) = (request.rows[0].readout, request.rows[0].len());
            if let Some(first) = pass.first() {
                let is_alike = readout == first.row.readout;
                if !is_alike || tokens + length > budget(readout) {
                    passed_over.push(((turn, arrival), request));
                    if is_alike { break } else { continue }
                }
            }
            let row = request.rows.pop_front().expect("a waiting request has a row");
            pass.push(Taken { row, index: request.next_index, results: request.results.clone() });
            (tokens, self.now) = (tokens + length, self.now.max(turn));
            (request.next_index, request.tokens) =
                (request.next_index + 1, request.tokens - length);
            if let Some(next) = request.rows.front() {
                self.requests.insert((turn + next.len() as u64, arrival), request);
            }
        }
        self.requests.extend(passed_over);
        pass
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::*;

    fn push(to: &mut Schedule, readout: usize, lengths: &[usize]) -> UnboundedReceiver<Finished> {
        let (sender, receiver) = unbounded_channel();
        to.push(lengths.iter().map(|&it| Row::blank(ReadoutId(readout), it)).collect(), sender);
        receiver
    }

    fn take(from: &mut Schedule) -> Vec<usize> {
        from.take(|_| 100).iter().map(|taken| taken.row.len()).collect()
    }

    #[test]
    fn a_pass_fills_its_budget_from_all_requests_of_one_readout() {
        let schedule = &mut Schedule::default();
        let requests: [(_, &[_]); 4] = [(0, &[10, 40]), (1, &[20]), (0, &[30]), (0, &[120])];
        let _clients = requests.map(|(readout, lengths)| push(schedule, readout, lengths));
        assert_eq!(schedule.size(), (5, 220));
        assert_eq!([(); 3].map(|()| take(schedule)), [vec![10, 30, 40], vec![20], vec![120]]);
        assert!(schedule.is_empty());
    }

    #[test]
    fn a_short_request_overtakes_long_documents() {
        let schedule = &mut Schedule::default();
        let _documents = Vec::from_iter((0..20).map(|_| push(schedule, 0, &[100; 50])));
        // Requests that arrived together have the same turn, so one round of them comes first.
        (0..20).for_each(|_| assert_eq!(take(schedule), [100]));
        let _short = push(schedule, 1, &[7]);
        assert_eq!(take(schedule), [7]);
    }

    #[test]
    fn short_requests_do_not_stop_a_long_document() {
        let schedule = &mut Schedule::default();
        let _document = push(schedule, 0, &[100; 3]);
        let mut long_rows = 0;
        for _ in 0..40 {
            let _shorts = [(); 10].map(|()| push(schedule, 0, &[10]));
            long_rows += take(schedule).iter().filter(|&&length| length == 100).count();
        }
        assert_eq!(long_rows, 3);
    }

    #[test]
    fn the_rows_of_a_client_that_has_gone_are_dropped() {
        let schedule = &mut Schedule::default();
        let (gone, _staying) = (push(schedule, 0, &[90; 9]), push(schedule, 0, &[95]));
        assert_eq!(take(schedule), [90]);
        drop(gone);
        assert_eq!(take(schedule), [95]);
        drop(push(schedule, 0, &[5]));
        assert_eq!(schedule.size(), (0, 0));
    }
}

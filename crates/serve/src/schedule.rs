//! Which waiting rows go into the next pass.
//!
//! The shortest requests go first, so that they overtake long documents. Whenever that leaves the oldest request
//! behind, the next passes go by age. Overtaking thus gets about a third of the tokens at most, which bounds every wait.

use std::collections::VecDeque;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;

use crate::readout::{Outputs, ReadoutId, Row};
use crate::refusal::Result;

/// The tokens that go by age for each that has overtaken the oldest request.
const OWED_FOR_OVERTAKING: usize = 2;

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

/// The rows of one request that still wait.
struct Waiting {
    rows: VecDeque<Row>,
    next_index: usize,
    tokens: usize,
    /// It closes when the client goes.
    results: UnboundedSender<Finished>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// The oldest comes first.
    requests: Vec<Waiting>,
    /// The tokens that must still go by age.
    owed: usize,
}

impl Schedule {
    pub fn push(&mut self, rows: Vec<Row>, results: UnboundedSender<Finished>) {
        let tokens = rows.iter().map(Row::len).sum();
        self.requests.push(Waiting { rows: rows.into(), next_index: 0, tokens, results });
    }

    /// The rows and the tokens that wait.
    pub fn size(&mut self) -> (usize, usize) {
        self.forget_ended();
        let add = |(rows, tokens), it: &Waiting| (rows + it.rows.len(), tokens + it.tokens);
        self.requests.iter().fold((0, 0), add)
    }

    /// Whether the next row of some request has at most `longest` tokens.
    pub fn has_row_within(&mut self, longest: usize) -> bool {
        self.forget_ended();
        self.requests.iter().any(|request| request.rows[0].len() <= longest)
    }

    /// The next row in turn that has at most `longest` tokens, and as many later ones of the same readout as its
    /// `budget` holds.
    pub fn take(&mut self, longest: usize, budget: impl Fn(ReadoutId) -> usize) -> Vec<Taken> {
        if !self.has_row_within(longest) {
            return Vec::new();
        }
        let oldest_had = self.requests[0].tokens;
        let in_turn = self.requests.iter_mut().filter(|request| request.rows[0].len() <= longest);
        let mut in_turn = Vec::from_iter(in_turn);
        if self.owed == 0 {
            in_turn.sort_by_key(|request| request.tokens);
        }
        let readout = in_turn[0].rows[0].readout;
        let (mut pass, mut tokens, budget) = (Vec::new(), 0, budget(readout));
        for request in in_turn {
            while let Some(row) = request.rows.pop_front_if(|row| {
                row.readout == readout && (tokens == 0 || tokens + row.len() <= budget)
            }) {
                (tokens, request.tokens) = (tokens + row.len(), request.tokens - row.len());
                pass.push(Taken {
                    row,
                    index: request.next_index,
                    results: request.results.clone(),
                });
                request.next_index += 1;
            }
        }
        let oldest_got = oldest_had - self.requests[0].tokens;
        self.owed = match self.owed {
            0 if oldest_got == oldest_had => 0,
            0 => (OWED_FOR_OVERTAKING * (tokens - oldest_got)).saturating_sub(oldest_got),
            owed => owed.saturating_sub(tokens),
        };
        self.forget_ended();
        pass
    }

    /// Drops the requests that have no rows left, and those whose clients have gone.
    fn forget_ended(&mut self) {
        self.requests.retain(|request| !request.rows.is_empty() && !request.results.is_closed());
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
        from.take(usize::MAX, |_| 100).iter().map(|taken| taken.row.len()).collect()
    }

    #[test]
    fn a_pass_fills_its_budget_from_all_requests_of_one_readout() {
        let schedule = &mut Schedule::default();
        let requests: [(_, &[_]); 4] = [(0, &[10, 40]), (1, &[20]), (0, &[30]), (0, &[120])];
        let _clients = requests.map(|(readout, lengths)| push(schedule, readout, lengths));
        assert_eq!(schedule.size(), (5, 220));
        assert_eq!([(); 3].map(|()| take(schedule)), [vec![20], vec![10, 40, 30], vec![120]]);
        assert_eq!(schedule.size(), (0, 0));
    }

    #[test]
    fn a_short_request_overtakes_long_documents() {
        let schedule = &mut Schedule::default();
        let _documents = Vec::from_iter((0..20).map(|_| push(schedule, 0, &[100; 50])));
        assert_eq!(take(schedule), [100]);
        let _short = push(schedule, 1, &[7]);
        assert_eq!(take(schedule), [7]);
    }

    #[test]
    fn a_flood_of_short_requests_leaves_two_passes_in_three_to_a_long_document() {
        let schedule = &mut Schedule::default();
        let _document = push(schedule, 0, &[100; 9]);
        let mut long_rows = 0;
        for _ in 0..6 {
            let _shorts = [(); 10].map(|()| push(schedule, 0, &[10]));
            long_rows += take(schedule).iter().filter(|&&length| length == 100).count();
        }
        assert_eq!(long_rows, 4);
    }

    #[test]
    fn the_rows_of_a_client_that_has_gone_are_dropped() {
        let schedule = &mut Schedule::default();
        let (gone, _staying) = (push(schedule, 0, &[90; 2]), push(schedule, 0, &[200]));
        assert_eq!(take(schedule), [90]);
        drop(gone);
        assert_eq!(take(schedule), [200]);
        drop(push(schedule, 0, &[5]));
        assert_eq!(schedule.size(), (0, 0));
    }
}

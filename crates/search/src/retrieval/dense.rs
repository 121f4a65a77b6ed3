//! The cosines of a query's embedding and the passages'.

use rayon::prelude::*;

use super::best::{Address, Scored, best_of, best_rows};
use super::live::LiveSegment;
use crate::error::Result;
use crate::store::vectors::{Widener, dot, normalized};

/// The rows that each graph is first asked for. Among many segments, most have fewer than this of the nearest.
const FIRST_ASKED: usize = 32;
/// A graph that may have more is asked for at least this many, which makes its search thorough.
const THOROUGH: usize = 128;

pub(crate) struct DenseScores<'a> {
    segments: &'a [LiveSegment],
    query: Vec<f32>,
}

impl<'a> DenseScores<'a> {
    pub fn new(segments: &'a [LiveSegment], query: &[f32]) -> Result<Self> {
        Ok(Self { segments, query: normalized(query)? })
    }

    /// The `count` nearest rows. A segment is searched through its graph if it has one, unless the search `is_exact`.
    pub fn best(&self, count: usize, is_exact: bool) -> Result<impl Iterator<Item = Address>> {
        let first_asked = (!is_exact).then_some(FIRST_ASKED);
        let search = |index| self.search(index, first_asked, count);
        let mut found =
            (0..self.segments.len()).into_par_iter().map(search).collect::<Result<Vec<_>>>()?;
        let mut scores = Vec::from_iter(found.iter().flatten().map(|&(score, _)| score));
        scores.sort_unstable_by(|a, b| b.total_cmp(a));
        let least = scores.get(count).copied().unwrap_or(f32::NEG_INFINITY);
        found.par_iter_mut().enumerate().try_for_each(|(index, rows)| -> Result<()> {
            let among_the_best = rows.iter().filter(|&&(score, _)| score >= least).count();
            if !is_exact
                && self.segments[index].segment.has_graph()
                && among_the_best > FIRST_ASKED / 2
            {
                *rows = self.search(index, Some(count.max(THOROUGH)), count)?;
            }
            Ok(())
        })?;
        Ok(best_of(found, count))
    }

    /// The `count` nearest rows of one segment. If it has a graph, they are among those that this is `asked` for.
    fn search(&self, index: usize, asked: Option<usize>, count: usize) -> Result<Vec<Scored>> {
        let live = &self.segments[index];
        let proposed = match asked {
            Some(asked) => live.segment.near(&self.query, asked, |row| live.is_live(row))?,
            None => None,
        };
        let mut widener = Widener::new(self.query.len());
        let score = |row| (row, dot(&self.query, widener.widen(live.segment.vector(row))));
        Ok(match proposed {
            Some(rows) => best_rows((index, live), rows.into_iter().map(score), count),
            None => best_rows((index, live), live.rows().map(score), count),
        })
    }

    pub fn score(&self, address: Address) -> f32 {
        let vector = self.segments[address.segment].segment.vector(address.row);
        dot(&self.query, Widener::new(self.query.len()).widen(vector))
    }
}

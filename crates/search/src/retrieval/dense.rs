//! The cosines of a query's embedding and the passages'.

use rayon::prelude::*;

use super::best::{Address, Scored, best_of, best_rows};
use super::live::LiveSegment;
use crate::error::Result;
use crate::store::vectors::{Widener, dot, normalized};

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
        let search = |(index, live): (usize, &LiveSegment)| -> Result<Vec<Scored>> {
            let proposed = match is_exact {
                true => None,
                false => live.segment.near(&self.query, count, |row| live.is_live(row))?,
            };
            let mut widener = Widener::new(self.query.len());
            let score = |row| (row, dot(&self.query, widener.widen(live.segment.vector(row))));
            Ok(match proposed {
                Some(rows) => best_rows((index, live), rows.into_iter().map(score), count),
                None => best_rows((index, live), live.rows().map(score), count),
            })
        };
        Ok(best_of(self.segments.par_iter().enumerate().map(search).collect::<Result<_>>()?, count))
    }

    pub fn score(&self, address: Address) -> f32 {
        let vector = self.segments[address.segment].segment.vector(address.row);
        dot(&self.query, Widener::new(self.query.len()).widen(vector))
    }
}

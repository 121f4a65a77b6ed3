//! BM25 over tantivy's postings, a term at a time.
//!
//! tantivy's own search counts deleted passages in its statistics, and scores only the best. Fusion needs the score of
//! whichever passage the vectors propose.

use std::io;

use rayon::prelude::*;
use tantivy::Term;
use tantivy::query::Bm25Weight;
use tantivy::schema::IndexRecordOption;

use super::best::{Address, best_of, best_rows};
use super::live::LiveSegment;
use crate::analyzer::Analyzer;
use crate::error::Result;
use crate::store::segment::Segment;
use crate::store::segment_writer::TERMS;

/// What BM25 knows of the live passages as a whole.
#[derive(Clone, Copy)]
pub(crate) struct Statistics {
    passages: u64,
    mean_length: f32,
}

/// The BM25 score of every row.
pub(crate) struct LexicalScores<'a> {
    segments: &'a [LiveSegment],
    scores: Vec<Vec<f32>>,
    /// The sum of the idf of the query's terms.
    pub query_idf: f64,
}

impl Statistics {
    pub fn of(segments: &[LiveSegment]) -> Self {
        let (mut passages, mut terms) = (0, 0);
        for live in segments {
            for row in live.rows() {
                passages += 1;
                terms += u64::from(live.segment.lengths.fieldnorm(row));
            }
        }
        Self { passages, mean_length: terms.max(1) as f32 / passages.max(1) as f32 }
    }
}

impl<'a> LexicalScores<'a> {
    pub fn new(segments: &'a [LiveSegment], statistics: Statistics, query: &str) -> Result<Self> {
        let Statistics { passages, mean_length } = statistics;
        let (mut terms, mut query_idf) = (Vec::new(), 0.0);
        for term in Analyzer::default().query_terms(query) {
            let term = Term::from_field_text(TERMS, &term);
            let frequency = |live: &LiveSegment| {
                passage_frequency(live, &term).map_err(|cause| live.segment.damaged(cause))
            };
            let frequency = segments.iter().map(frequency).sum::<Result<u64>>()?.min(passages);
            query_idf += ((passages as f64 + 1.0) / (frequency as f64 + 0.5)).ln();
            if frequency > 0 {
                terms.push((term, Bm25Weight::for_one_term(frequency, passages, mean_length)));
            }
        }
        let score = |LiveSegment { segment, .. }: &LiveSegment| {
            score_rows(segment, &terms).map_err(|cause| segment.damaged(cause))
        };
        let scores = segments.par_iter().map(score).collect::<Result<_>>()?;
        Ok(Self { segments, scores, query_idf })
    }

    /// The `count` best rows among those that have a term of the query.
    pub fn best(&self, count: usize) -> impl Iterator<Item = Address> {
        let best = self.segments.par_iter().enumerate().map(|(index, live)| {
            let scores = &self.scores[index];
            let scores = live.rows().map(|row| (row, scores[row as usize]));
            best_rows((index, live), scores.filter(|&(_, score)| score > 0.0), count)
        });
        best_of(best.collect(), count)
    }

    pub fn score(&self, address: Address) -> f32 {
        self.scores[address.segment][address.row as usize]
    }
}

/// The live passages that have `term`.
fn passage_frequency(live: &LiveSegment, term: &Term) -> io::Result<u64> {
    if !live.has_dead_rows() {
        return live.segment.postings.doc_freq(term).map(u64::from);
    }
    let mut frequency = 0;
    for_each_posting(&live.segment, term, |row, _| frequency += u64::from(live.is_live(row)))?;
    Ok(frequency)
}

fn score_rows(segment: &Segment, terms: &[(Term, Bm25Weight)]) -> io::Result<Vec<f32>> {
    let mut scores = vec![0.0; segment.entry.rows as usize];
    for (term, weight) in terms {
        for_each_posting(segment, term, |row, occurrences| {
            scores[row as usize] += weight.score(segment.lengths.fieldnorm_id(row), occurrences);
        })?;
    }
    Ok(scores)
}

/// Calls `visit` with each row that has `term`, and the number of times that it does.
fn for_each_posting(
    segment: &Segment,
    term: &Term,
    mut visit: impl FnMut(u32, u32),
) -> io::Result<()> {
    let blocks = segment.postings.read_block_postings(term, IndexRecordOption::WithFreqs)?;
    let Some(mut blocks) = blocks else { return Ok(()) };
    while !blocks.docs().is_empty() {
        blocks.docs().iter().zip(blocks.freqs()).for_each(|(&row, &count)| visit(row, count));
        blocks.advance();
    }
    Ok(())
}

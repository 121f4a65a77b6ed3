//! The rows that score highest.

use super::live::LiveSegment;

/// A live row. These sort in the order of the sources, which breaks ties between scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    order: usize,
    pub source: usize,
    /// Its segment's place in the snapshot.
    pub segment: usize,
    pub row: u32,
}

pub(crate) type Scored = (f32, Address);

/// The `count` best of the `scores` of a segment's live rows, in any order.
pub(crate) fn best_rows(
    (segment, live): (usize, &LiveSegment),
    scores: impl Iterator<Item = (u32, f32)>,
    count: usize,
) -> Vec<Scored> {
    let (mut best, mut least) = (Vec::new(), f32::NEG_INFINITY);
    scores.for_each(|(row, score)| {
        if score >= least {
            let (source, order) = live.source_and_order(row);
            best.push((score, Address { order, source, segment, row }));
            if best.len() > 2 * count {
                least = keep_best(&mut best, count);
            }
        }
    });
    keep_best(&mut best, count);
    best
}

/// The `count` best of each segment's best, in any order.
pub(crate) fn best_of(segments: Vec<Vec<Scored>>, count: usize) -> impl Iterator<Item = Address> {
    let mut best = segments.concat();
    keep_best(&mut best, count);
    best.into_iter().map(|(_, address)| address)
}

/// Gives a score that none of those that are kept is below.
fn keep_best(scored: &mut Vec<Scored>, count: usize) -> f32 {
    if scored.len() <= count {
        return f32::NEG_INFINITY;
    }
    let order = |a: &Scored, b: &Scored| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    let (first_dropped, _) = *scored.select_nth_unstable_by(count, order).1;
    scored.truncate(count);
    first_dropped
}

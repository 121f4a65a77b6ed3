//! Chooses the older segments that an update writes again, so that segments stay few and dead rows do not pile up.

use std::collections::HashMap;

use crate::store::catalog::{SegmentEntry, Source};
use crate::store::segment_writer::FULL_WEIGHT;

/// Segments that together weigh less than this cost a search next to nothing, so they wait until there are enough.
const NEGLIGIBLE_WEIGHT: usize = FULL_WEIGHT / 16;
const ENOUGH_SEGMENTS: usize = 10;

/// The number of live rows in each segment that has any.
pub(super) fn live_rows(sources: &[Source]) -> HashMap<u64, usize> {
    let mut live = HashMap::new();
    for run in sources.iter().flat_map(|source| &source.runs) {
        *live.entry(run.segment()).or_default() += run.rows().len();
    }
    live
}

/// The segments whose `live` rows should join a new segment that has this `weight` so far.
///
/// A segment joins if over half of it is dead, or if it is at most twice as heavy as what has gathered. So there are few
/// small segments, and a passage is written again only when its segment grows by half.
pub(super) fn segments_to_merge<'a>(
    segments: &'a [SegmentEntry],
    live: &HashMap<u64, usize>,
    mut weight: usize,
) -> Vec<&'a SegmentEntry> {
    let mut candidates = Vec::from_iter(segments.iter().filter_map(|segment| {
        let (live, rows) = (*live.get(&segment.number)?, segment.rows as usize);
        Some((2 * live >= rows, segment.weight / rows * live, segment))
    }));
    candidates.sort_by_key(|&(is_mostly_live, weight, _)| (is_mostly_live, weight));
    let (mut merged, mut is_due) = (Vec::new(), false);
    for (is_mostly_live, its_weight, segment) in candidates {
        if !is_mostly_live || its_weight <= 2 * weight && its_weight + weight <= FULL_WEIGHT {
            merged.push(segment);
            is_due |= !is_mostly_live
                || weight + its_weight >= NEGLIGIBLE_WEIGHT
                || merged.len() >= ENOUGH_SEGMENTS;
            weight = (weight + its_weight) % FULL_WEIGHT;
        }
    }
    if is_due { merged } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_updates_leave_few_segments_and_rewrite_each_row_a_few_times() {
        let (mut segments, mut written) = (Vec::<SegmentEntry>::new(), 0);
        for number in 0..4096 {
            let live = segments.iter().map(|it| (it.number, it.rows as usize)).collect();
            let merged =
                Vec::from_iter(segments_to_merge(&segments, &live, 50 << 10).into_iter().cloned());
            segments.retain(|segment| !merged.contains(segment));
            let rows = 50 + merged.iter().map(|segment| segment.rows).sum::<u32>();
            let (weight, files) = ((rows as usize) << 10, Default::default());
            segments.push(SegmentEntry { number, rows, weight, files });
            written += rows;
            assert!(
                weight <= FULL_WEIGHT && segments.len() <= 2 * ENOUGH_SEGMENTS,
                "{} segments",
                segments.len()
            );
        }
        assert!(written < 10 * 50 * 4096, "{written} rows were written");
    }
}

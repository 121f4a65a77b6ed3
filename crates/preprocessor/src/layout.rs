//! Where the special tokens go in a row.

use diptych_artifact::preprocessor::{PairLayout, PreprocessorConfig};

use crate::Error;

/// Joins segments into one unpadded row.
#[derive(Clone, Copy, Debug)]
pub struct RowLayout {
    start: i32,
    separator: i32,
    pair: PairLayout,
}

/// One row, with its special tokens and no padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedRow {
    /// The ids.
    pub word_ids: Vec<i32>,
    /// The type of each id.
    pub type_ids: Vec<i32>,
    /// The position of each segment's first token.
    pub segment_starts: Vec<usize>,
}

impl RowLayout {
    pub(crate) fn new(config: &PreprocessorConfig) -> Result<Self, Error> {
        let require =
            |id: Option<i32>, role, setting| id.ok_or(Error::MissingSpecialToken { role, setting });
        Ok(Self {
            start: require(config.special_ids.start_of_sequence, "start-of-sequence", "cls_token")?,
            separator: require(config.special_ids.end_of_segment, "end-of-segment", "sep_token")?,
            pair: config.pair_layout,
        })
    }

    /// How many special tokens a row of `segments` segments has.
    pub fn special_token_count(&self, segments: usize) -> usize {
        let doubled = if self.pair.doubled_separator { segments.saturating_sub(1) } else { 0 };
        1 + segments + doubled
    }

    /// Joins `segments`, keeping all of each.
    pub fn lay_out(&self, segments: &[&[i32]]) -> PackedRow {
        let length = segments.iter().map(|ids| ids.len()).sum::<usize>()
            + self.special_token_count(segments.len());
        let mut row = PackedRow {
            word_ids: Vec::with_capacity(length),
            type_ids: Vec::with_capacity(length),
            segment_starts: Vec::with_capacity(segments.len()),
        };
        row.word_ids.push(self.start);
        row.type_ids.push(0);
        for (index, ids) in (0..).zip(segments) {
            if index > 0 && self.pair.doubled_separator {
                row.word_ids.push(self.separator);
            }
            row.segment_starts.push(row.word_ids.len());
            row.word_ids.extend_from_slice(ids);
            row.word_ids.push(self.separator);
            row.type_ids
                .resize(row.word_ids.len(), if self.pair.segment_type_ids { index } else { 0 });
        }
        row
    }
}

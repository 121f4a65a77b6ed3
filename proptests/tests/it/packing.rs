//! The laws of `bert_pack_inputs`, for any segments, length, truncator and layout.

use std::cmp::Reverse;

use diptych_preprocessor::{Tokenized, Truncator};
use diptych_proptests::{family_preprocessor, seeded};
use proptest::collection::vec;
use proptest::prelude::*;

/// Shares the budget one token at a time, as the truncators are defined.
fn deal(truncator: Truncator, lengths: &[usize], budget: usize) -> Vec<usize> {
    let mut kept = vec![0; lengths.len()];
    for _ in 0..budget {
        let mut hungry = (0..lengths.len()).filter(|&segment| kept[segment] < lengths[segment]);
        let next = match truncator {
            Truncator::Waterfall => hungry.next(),
            Truncator::LongestFirst => {
                hungry.min_by_key(|&segment| (kept[segment], Reverse((lengths[segment], segment))))
            }
            _ => hungry.min_by_key(|&segment| kept[segment]),
        };
        if let Some(segment) = next {
            kept[segment] += 1;
        }
    }
    kept
}

#[test]
fn each_row_is_its_own_segments_prefixes_between_separators_then_padding() {
    // The ids include the special ones, which must not confuse the mask.
    let batches =
        (1..6_usize).prop_flat_map(|segments| vec(vec(vec(0..50, 0..14), segments), 1..4));
    let truncators = prop_oneof![
        Just(Truncator::RoundRobin),
        Just(Truncator::Waterfall),
        Just(Truncator::LongestFirst)
    ];
    for (family, is_roberta) in [("bert", false), ("roberta", true)] {
        let preprocessor = family_preprocessor(family);
        let special = preprocessor.special_tokens();
        let [start, separator, padding] =
            [special.start_of_sequence_id, special.end_of_segment_id, special.padding_id]
                .map(Option::unwrap);

        proptest!(seeded(1000), |(rows in &batches, truncator in &truncators, seq_length in 0..60_usize)| {
            let count = rows[0].len();
            let segment = |index: usize| Tokenized::from_raw_ids(rows.iter().map(|row| &row[index][..]));
            let segments: Vec<_> = (0..count).map(segment).collect();
            let packer = preprocessor.clone().with_truncator(truncator);
            let packed = packer.bert_pack_inputs(&segments, seq_length);
            let specials = if is_roberta { 2 * count } else { count + 1 };
            let Some(budget) = seq_length.checked_sub(specials) else {
                prop_assert!(packed.is_err());
                return Ok(());
            };
            let inputs = packed?;
            let tensors = [inputs.input_word_ids(), inputs.input_mask(), inputs.input_type_ids()];
            for (index, row) in rows.iter().enumerate() {
                let lengths: Vec<_> = row.iter().map(Vec::len).collect();
                let mut expected = vec![[start, 1, 0]];
                for (segment, kept) in deal(truncator, &lengths, budget).into_iter().enumerate() {
                    let opening = (is_roberta && segment > 0).then_some(&separator);
                    let ids = opening.into_iter().chain(&row[segment][..kept]).chain([&separator]);
                    let type_id = if is_roberta { 0 } else { segment as i32 };
                    expected.extend(ids.map(|&id| [id, 1, type_id]));
                }
                expected.resize(seq_length, [padding, 0, 0]);
                let found: Vec<_> = (0..seq_length).map(|at| tensors.map(|t| t[[index, at]])).collect();
                prop_assert_eq!(found, expected);
                let dropped = lengths.iter().sum::<usize>().saturating_sub(budget);
                prop_assert_eq!(inputs.dropped_tokens()[index], dropped);
            }
        });
    }
}

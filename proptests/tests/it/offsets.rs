//! Offsets index the caller's own text, whatever it holds.

use diptych_proptests::{FAMILIES, difficult_text, family_preprocessor, seeded};
use proptest::prelude::*;

#[test]
fn ranges_are_ordered_slices_that_cover_every_letter() {
    let is_letter = |c: char| c.is_numeric() || c.is_lowercase() || c.is_uppercase();
    for family in FAMILIES {
        let preprocessor = family_preprocessor(family);
        proptest!(seeded(400), |(text in difficult_text(30))| {
            let row = &preprocessor.tokenize(&[&text])?[0];
            let (offsets, word_ids) = (row.offsets(), row.word_ids());
            prop_assert!(offsets.len() == row.len() && word_ids.len() == row.len());
            prop_assert!(offsets.iter().all(|range| text.get(range.clone()).is_some()), "{family}");
            let is_ordered = offsets.is_sorted_by(|a, b| a.start <= b.start && a.end <= b.end);
            prop_assert!(is_ordered, "{family}: {offsets:?}");
            prop_assert!(word_ids.first().is_none_or(|&first| first == 0));
            prop_assert!(word_ids.is_sorted_by(|a, b| (*a..=a + 1).contains(b)));
            for (at, letter) in text.match_indices(is_letter) {
                let is_covered = offsets.iter().any(|range| range.contains(&at));
                prop_assert!(is_covered, "{family}: {letter:?} at {at}");
            }
        });
    }
}

#[test]
fn a_known_word_is_found_where_it_stands_whatever_surrounds_it() {
    for family in FAMILIES {
        let preprocessor = family_preprocessor(family);
        let alone = &preprocessor.tokenize(&[" harbour"]).unwrap()[0];
        proptest!(seeded(400), |(before in difficult_text(20), after in difficult_text(20))| {
            // ModernBERT has tokens for runs of spaces, which would take the word's own space.
            let before = if family == "modernbert" { before.trim_end_matches(' ') } else { &before };
            let text = format!("{before} harbour {after}");
            let word = before.len() + 1..before.len() + 8;
            let row = &preprocessor.tokenize(&[&text])?[0];
            let found = row.word_offsets().zip(row.words()).find(|(range, _)| *range == word);
            prop_assert_eq!(found.map(|(_, ids)| ids), Some(alone.ids()), "{}", family);
        });
    }
}

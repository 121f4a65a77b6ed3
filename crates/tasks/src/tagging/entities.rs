//! From tags to entities, and their scores, as the CoNLL script and seqeval have them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Map, json};

use crate::metrics::{Counts, Scores, percent};

/// The tag of a word that is in no entity.
pub(super) const OUTSIDE: &str = "O";

/// Each entity's label and words. An `I-` with nothing to continue begins one, and so does a bare label.
pub(super) fn entities<'t>(tags: &[&'t str]) -> Vec<(&'t str, Range<usize>)> {
    let (mut found, mut is_open) = (Vec::<(&str, Range<usize>)>::new(), false);
    for (word, &tag) in tags.iter().enumerate() {
        let (prefix, label) = match tag.as_bytes() {
            [prefix, b'-' | b'_', _, ..] if b"BIESLUM".contains(&prefix.to_ascii_uppercase()) => {
                (prefix.to_ascii_uppercase(), &tag[2..])
            }
            [prefix @ (b'B' | b'I' | b'E' | b'S' | b'M')] => (*prefix, "_"),
            _ => (b'I', tag),
        };
        let is_outside = tag.eq_ignore_ascii_case(OUTSIDE);
        match found.last_mut() {
            _ if is_outside => {}
            Some((open, words)) if is_open && *open == label && !b"BSU".contains(&prefix) => {
                words.end = word + 1
            }
            _ => found.push((label, word..word + 1)),
        }
        is_open = !is_outside && !b"ESLU".contains(&prefix);
    }
    found
}

#[derive(Default)]
pub(super) struct Scorer {
    by_label: BTreeMap<String, Counts>,
    words: usize,
    correct_words: usize,
    texts: usize,
}

impl Scorer {
    pub fn push(&mut self, predicted: &[&str], gold: &[&str]) {
        self.texts += 1;
        self.words += gold.len();
        self.correct_words +=
            predicted.iter().zip(gold).filter(|(predicted, gold)| predicted == gold).count();
        let gold = entities(gold);
        for (label, words) in entities(predicted) {
            let counts = self.by_label.entry(label.to_owned()).or_default();
            let same_start = gold.binary_search_by_key(&words.start, |(_, words)| words.start);
            counts.predicted += 1;
            counts.correct +=
                usize::from(same_start.is_ok_and(|index| gold[index] == (label, words)));
        }
        gold.iter()
            .for_each(|(label, _)| self.by_label.entry((*label).to_owned()).or_default().gold += 1);
    }

    pub fn finish(&self) -> Scores {
        let sum = |count: fn(&Counts) -> usize| self.by_label.values().map(count).sum();
        let all = Counts {
            predicted: sum(|c| c.predicted),
            gold: sum(|c| c.gold),
            correct: sum(|c| c.correct),
        };
        let by_label = Map::from_iter(
            self.by_label.iter().map(|(label, counts)| (label.clone(), json!(counts.scores()))),
        );
        all.scores()
            .with("accuracy", percent(self.correct_words, self.words))
            .with("total", self.texts)
            .with("labels", by_label)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::metrics::tests::{assert_agree, recorded};

    #[test]
    fn scores_are_those_of_seqeval() {
        for (predicted, gold, expected) in
            recorded::<Vec<(Vec<String>, Vec<String>, Map<String, Value>)>>("tags")
        {
            let mut scorer = Scorer::default();
            for (predicted, gold) in predicted.iter().zip(&gold) {
                scorer
                    .push(&Vec::from_iter(predicted.split(' ')), &Vec::from_iter(gold.split(' ')));
            }
            assert_agree(&scorer.finish(), &expected);
        }
    }
}

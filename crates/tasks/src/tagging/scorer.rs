//! Scores a token head's predictions, one text at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use diptych_report::{ConfusionCounts, Mistake, Mistakes, Review};
use serde_json::{Map, json};

use super::entities::{Span, TagFormat};
use super::scheme::TagScheme;
use super::seqeval::{DefaultMode, strict_entities};
use crate::metrics::{Assessment, Counts, Scores, never_predicted, percent};

/// Keeps counts for each type of entity.
#[derive(Clone, Debug)]
pub(crate) struct TagScorer {
    format: TagFormat,
    names: Vec<String>,
    /// One for the predicted tags, and one for the gold ones.
    default_modes: [DefaultMode; 2],
    by_label: BTreeMap<String, Counts>,
    /// Of the words' tags.
    confusion: ConfusionCounts,
    pub mistakes: Mistakes,
    words: usize,
    correct_words: usize,
    texts: usize,
    has_gaps: bool,
}

impl TagScorer {
    /// A scorer for a head whose tags have these `names`.
    pub fn of(format: TagFormat, names: &[String]) -> Self {
        Self {
            format,
            names: names.to_vec(),
            default_modes: Default::default(),
            by_label: BTreeMap::new(),
            confusion: ConfusionCounts::default(),
            mistakes: Mistakes::default(),
            words: 0,
            correct_words: 0,
            texts: 0,
            has_gaps: false,
        }
    }

    /// Takes the index of each word's `gold` tag, if the text has tags, and the tag that was `predicted`.
    pub fn push(&mut self, gold: Option<&[usize]>, predicted: &[impl AsRef<str>]) {
        let Some(gold) = gold else {
            self.has_gaps = true;
            return;
        };
        for (&gold, tag) in gold.iter().zip(predicted) {
            if let Some(predicted) = self.names.iter().position(|name| name == tag.as_ref()) {
                self.confusion.add(gold, predicted);
            }
        }
        let gold = Vec::from_iter(gold.iter().map(|&tag| self.names[tag].as_str()));
        let predicted = Vec::from_iter(predicted.iter().map(AsRef::as_ref));
        self.texts += 1;
        self.words += gold.len();
        self.correct_words += predicted.iter().zip(&gold).filter(|(a, b)| a == b).count();

        let [of_predicted, of_gold] = &mut self.default_modes;
        let gold = counted_entities(&gold, self.format, of_gold);
        for (label, words) in counted_entities(&predicted, self.format, of_predicted) {
            let counts = self.by_label.entry(label.to_owned()).or_default();
            let same_end = gold.binary_search_by_key(&words.end, |(_, words)| words.end);
            counts.predicted += 1;
            counts.correct +=
                usize::from(same_end.is_ok_and(|index| gold[index] == (label, words)));
        }
        for (label, _) in gold {
            self.by_label.entry(label.to_owned()).or_default().gold += 1;
        }
    }

    /// What was wrong with the `predicted` tags of the record called `name`, if anything: the entities that only one
    /// side has. The more of those, the worse it is.
    pub fn mistake(
        &self,
        name: &str,
        (text, words): (&str, &[Range<usize>]),
        gold: &[usize],
        predicted: &[String],
    ) -> Option<Mistake> {
        let gold = Vec::from_iter(gold.iter().map(|&tag| self.names[tag].as_str()));
        let predicted = Vec::from_iter(predicted.iter().map(String::as_str));
        let [gold, predicted] = [&gold, &predicted].map(|tags| self.format.entities(tags));
        let only_in = |own: &[Span<'_>], other: &[Span<'_>]| {
            let spelled = |(label, span): &Span<'_>| {
                Some(format!(
                    "{label}: {}",
                    text.get(words.get(span.start)?.start..words.get(span.end - 1)?.end)?
                ))
            };
            Vec::from_iter(own.iter().filter(|&entity| !other.contains(entity)).filter_map(spelled))
        };
        let [missed, spurious] = [only_in(&gold, &predicted), only_in(&predicted, &gold)];
        let count = missed.len() + spurious.len();
        (count > 0).then(|| {
            Mistake::new(name, [text], [&missed.join("; "), &spurious.join("; ")], count as f64)
        })
    }

    /// The scores with what went wrong, if there are [any](Self::finish).
    pub fn assessment(&self) -> Option<Assessment> {
        let (confusion, mistakes) = (self.confusion.matrix(&self.names), self.mistakes.clone());
        let review = Review {
            confusion,
            mistakes,
            never_predicted: never_predicted(&self.by_label),
            ..Review::default()
        };
        Some(Assessment { scores: self.finish()?, review })
    }

    /// The scores, unless some text had no tags, or there was no text.
    pub fn finish(&self) -> Option<Scores> {
        if self.has_gaps || self.texts == 0 {
            return None;
        }
        let types = Vec::from_iter(self.by_label.values().copied());
        let all = Counts::total(&types);
        let by_label = self.by_label.iter();
        let by_label = by_label.map(|(label, counts)| (label.clone(), json!(counts.scores())));
        let scores = (all.scores())
            .with("accuracy", percent(self.correct_words, self.words))
            .with_average("macro", &types, |_| 1)
            .with_average("weighted", &types, |counts| counts.gold)
            .with("tag_scheme", self.format.scheme.name())
            .with("total", self.texts)
            .with("labels", Map::from_iter(by_label));
        Some(scores)
    }
}

fn counted_entities<'t>(
    tags: &[&'t str],
    format: TagFormat,
    default_mode: &mut DefaultMode,
) -> Vec<Span<'t>> {
    match format.scheme {
        TagScheme::Lenient => format.entities(tags),
        TagScheme::SeqevalDefault => default_mode.entities(tags, format.is_suffix),
        strict => strict_entities(tags, strict, format.is_suffix),
    }
}

#[cfg(test)]
mod tests;

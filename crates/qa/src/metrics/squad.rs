use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::score::{Score, is_space};

/// A word as Python's `\b` bounds it. Rust's own `\w` also takes combining marks.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{L}\p{N}]+").expect("the pattern is valid"));

pub(super) fn score_v1(golds: &[&str], prediction: &str) -> Score {
    let predicted = normalized_words(prediction);
    Score::best(golds.iter().map(|gold| compare(&normalized_words(gold), &predicted)))
}

pub(super) fn score_v2(golds: &[&str], prediction: &str) -> Score {
    let predicted = normalized_words(prediction);
    let golds: Vec<_> =
        golds.iter().map(|gold| normalized_words(gold)).filter(|gold| !gold.is_empty()).collect();
    if golds.is_empty() {
        return Score::all_or_nothing(predicted.is_empty());
    }
    Score::best(golds.iter().map(|gold| compare(gold, &predicted)))
}

fn normalized_words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    let text = WORD.replace_all(&text, |word: &Captures<'_>| match &word[0] {
        "a" | "an" | "the" => " ".to_owned(),
        other => other.to_owned(),
    });
    text.split(is_space).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn compare(gold: &[String], predicted: &[String]) -> Score {
    let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
    for (side, words) in [gold, predicted].into_iter().enumerate() {
        words.iter().for_each(|word| counts.entry(word).or_default()[side] += 1);
    }
    let overlap = counts.values().map(|&[gold, predicted]| gold.min(predicted)).sum();
    Score::from_overlap(gold == predicted, overlap, predicted.len(), gold.len())
}

//! CMRC 2018 and DuReader. Both count ideographs singly and score the longest common run.

use diptych_segmentation::is_ideograph;

use super::score::{Score, is_space};
use super::words;

pub(super) const DUREADER_NO_ANSWER: &str = "no answer";
/// Deleted by both. The scripts also list `……`, which as two characters never matches one.
const SHARED_PUNCTUATION: &str = "，。：？！“”；’《》·、「」（）－～『』";
const CMRC_PUNCTUATION: &str = r"-:_*^/\~`+=";
const DUREADER_PUNCTUATION: &str = ":_`(),|";

pub(super) fn score_cmrc(golds: &[&str], prediction: &str) -> Score {
    score(golds, prediction, normalize_cmrc, split_cmrc)
}

pub(super) fn score_dureader(golds: &[&str], prediction: &str) -> Score {
    if golds.is_empty() {
        return Score::all_or_nothing(prediction.to_lowercase() == DUREADER_NO_ANSWER);
    }
    let normalize = |text: &str| delete(&text.to_lowercase(), DUREADER_PUNCTUATION);
    let split = |text: &str| units(text, |c| is_ideograph(c) || c == '=', |run| vec![run.into()]);
    score(golds, prediction, normalize, split)
}

/// The units that CMRC's F1 counts in `text`.
pub fn cmrc_units(text: &str) -> Vec<String> {
    split_cmrc(&normalize_cmrc(text))
}

fn normalize_cmrc(text: &str) -> String {
    delete(text.to_lowercase().trim_matches(is_space), CMRC_PUNCTUATION)
}

fn split_cmrc(normalized: &str) -> Vec<String> {
    units(normalized, |c| ('\u{4E00}'..='\u{9FA5}').contains(&c), words::split)
}

fn delete(text: &str, punctuation: &str) -> String {
    text.replace(|c| SHARED_PUNCTUATION.contains(c) || punctuation.contains(c), "")
}

/// Each character that `stands_alone`, and what `split_run` makes of the text between them.
fn units(
    text: &str,
    stands_alone: impl Fn(char) -> bool,
    split_run: impl Fn(&str) -> Vec<String>,
) -> Vec<String> {
    let mut units = Vec::new();
    for piece in text.split_inclusive(&stands_alone) {
        let run = piece.strip_suffix(&stands_alone).unwrap_or(piece);
        if !run.is_empty() {
            units.extend(split_run(run));
        }
        if run.len() < piece.len() {
            units.push(piece[run.len()..].to_owned());
        }
    }
    units
}

fn score(
    golds: &[&str],
    prediction: &str,
    normalize: impl Fn(&str) -> String,
    split: impl Fn(&str) -> Vec<String>,
) -> Score {
    let prediction = normalize(prediction);
    let predicted_units = split(&prediction);
    Score::best(golds.iter().map(|gold| {
        let gold = normalize(gold);
        let gold_units = split(&gold);
        let overlap = longest_common_run(&gold_units, &predicted_units);
        Score::from_overlap(gold == prediction, overlap, predicted_units.len(), gold_units.len())
    }))
}

fn longest_common_run(left: &[String], right: &[String]) -> usize {
    // `runs[j]` is the length of the common run that ends before `right[j]` at this unit.
    let mut runs = vec![0; right.len() + 1];
    let mut longest = 0;
    for unit in left {
        for (j, other) in right.iter().enumerate().rev() {
            runs[j + 1] = if unit == other { runs[j] + 1 } else { 0 };
            longest = longest.max(runs[j + 1]);
        }
    }
    longest
}

//! Class labels, scores and tags, and the ways in which files spell them.

use std::collections::HashMap;

use diptych_data::{LabelledText, Place, TaggedText, excerpt, parse_number};
use unicode_normalization::UnicodeNormalization;

use crate::error::LabelError;

/// Names that mean no and yes.
const OPPOSITES: [[&str; 2]; 7] = [
    ["0", "1"],
    ["-1", "1"],
    ["false", "true"],
    ["no", "yes"],
    ["negative", "positive"],
    ["neg", "pos"],
    ["irrelevant", "relevant"],
];

/// The names of a head's outputs.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The names, by index.
    pub names: Vec<String>,
    /// The index for each `key`, or `None` if several names share it.
    indices: HashMap<String, Option<usize>>,
}

impl Labels {
    /// The labels that a head has, in the order of its outputs.
    pub fn new(names: Vec<String>) -> Self {
        let mut indices = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            indices.entry(key(name)).and_modify(|shared| *shared = None).or_insert(Some(index));
        }
        Self { names, indices }
    }

    /// Names that the user listed.
    pub fn chosen(names: &[String]) -> Result<Self, LabelError> {
        let is_distinct = names
            .iter()
            .enumerate()
            .all(|(index, name)| !name.is_empty() && !names[..index].contains(name));
        if names.len() < 2 || !is_distinct {
            return Err(LabelError::InvalidNames { names: names.to_vec() });
        }
        Ok(Self::new(names.to_vec()))
    }

    /// The different labels among `spellings`, each as it is first spelled: numbers in order, then names.
    pub fn found<'a>(spellings: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names = HashMap::new();
        for spelling in spellings {
            names.entry(key(spelling)).or_insert(spelling);
        }
        let mut names = Vec::from_iter(names);
        let number = |key: &str| parse_number(key).unwrap_or(f64::INFINITY);
        names.sort_by(|(a, _), (b, _)| number(a).total_cmp(&number(b)).then(a.cmp(b)));
        // A number is named in its plainest form, so `1.0` is `1`.
        let name = |(key, spelling): (String, &str)| {
            if parse_number(spelling).is_some() { key } else { spelling.to_owned() }
        };
        Self::new(names.into_iter().map(name).collect())
    }

    /// The index of a name, in any case.
    pub fn find(&self, spelling: &str) -> Option<usize> {
        self.indices
            .get(&key(spelling))?
            .or_else(|| self.names.iter().position(|name| name == spelling))
    }

    /// The index of a record's label. A number counts as an index, unless one of the names is a number.
    pub fn index(&self, spelling: &str, file: &str, line: usize) -> Result<usize, LabelError> {
        let as_index = || {
            let has_numbers = self.indices.keys().any(|key| parse_number(key).is_some());
            key(spelling).parse().ok().filter(|&index| index < self.names.len() && !has_numbers)
        };
        self.find(spelling).or_else(as_index).ok_or_else(|| LabelError::Unknown {
            place: Place::line(file, line),
            label: excerpt(spelling),
            known: excerpt(&self.names.join(", ")),
        })
    }

    /// Whether every one of `other`'s names is one of these.
    pub fn covers(&self, other: &Self) -> bool {
        other.names.iter().all(|name| self.find(name).is_some())
    }

    /// Of two labels, the one that means yes, if their names tell.
    pub fn positive(&self) -> Option<usize> {
        let [first, second] = &self.names[..] else { return None };
        let keys = [key(first), key(second)];
        [1, 0].into_iter().find(|&yes| {
            let (no, yes) = (keys[1 - yes].as_str(), keys[yes].as_str());
            let negated = ["not", "non", "no"].iter().filter_map(|prefix| no.strip_prefix(prefix));
            OPPOSITES.contains(&[no, yes])
                || negated
                    .map(|rest| rest.trim_start_matches(['_', '-', ' ']))
                    .any(|rest| rest == yes)
        })
    }
}

/// The label of a record that must have one.
pub fn required_label<'a>(record: &'a LabelledText, file: &str) -> Result<&'a str, LabelError> {
    let remedy = "give every record one, or choose its column with --label-column (`Columns::label` in Rust)";
    record.label.as_deref().ok_or_else(|| missing(file, record.line, remedy))
}

/// The tags of a record that must have them, each with its line.
pub fn required_tags<'a>(
    record: &'a TaggedText,
    file: &str,
) -> Result<&'a [(String, usize)], LabelError> {
    let remedy = "give each word a tag, or choose their column with --label-column (`Columns::label` in Rust)";
    record.tags.as_deref().ok_or_else(|| missing(file, record.line, remedy))
}

/// The label of a record, as a score to predict.
pub fn score(record: &LabelledText, file: &str) -> Result<f32, LabelError> {
    let label = required_label(record, file)?;
    let score = parse_number(label).map(|score| score as f32).filter(|score| score.is_finite());
    score.ok_or_else(|| LabelError::InvalidRecord {
        place: Place::line(file, record.line),
        problem: format!("the label `{}` is not a number", excerpt(label)),
        remedy: "give each record a score",
    })
}

fn missing(file: &str, line: usize, remedy: &'static str) -> LabelError {
    let (place, problem) = (Place::line(file, line), "there is no `label`".into());
    LabelError::InvalidRecord { place, problem, remedy }
}

/// Whether these are the same labels in the same order, however they are spelled.
pub fn are_alike(names: &[String], others: &[String]) -> bool {
    names.iter().map(|name| key(name)).eq(others.iter().map(|name| key(name)))
}

/// What spellings of one label share. transformers calls the label 1 `LABEL_1`.
fn key(spelling: &str) -> String {
    let lower = spelling.trim().nfkc().collect::<String>().to_lowercase();
    // Two large ids may round to one number, and the classes 1.1 and 1.10 are not one.
    let number = parse_number(lower.strip_prefix("label_").unwrap_or(&lower))
        .filter(|number| number.abs() < 1e15 && number.fract() == 0.0);
    number.map_or(lower.clone(), |number| (number + 0.0).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_label_are_one_label() {
        assert_eq!(
            Labels::found(["10", "1.0", "2", "1", "Pos", "pos", "neg"]).names,
            ["1", "2", "10", "neg", "Pos"]
        );
        assert_eq!(Labels::found(["café", "cafe\u{301}", "ＣＡＦÉ"]).names, ["café"]);
        assert_eq!(Labels::found(["1.10", "1.1"]).names, ["1.1", "1.10"]);
        assert!(are_alike(&["NO".into(), "LABEL_1".into()], &["no".into(), "1".into()]));
        let imported = Labels::new(vec!["NEGATIVE".into(), "POSITIVE".into()]);
        assert_eq!(
            ["positive", "0", "1.0"].map(|label| imported.index(label, "", 1).unwrap()),
            [1, 0, 1]
        );
        assert!(
            imported.index("2", "", 1).is_err() && !imported.covers(&Labels::found(["0", "1"]))
        );
        assert!(Labels::found(["1", "2"]).index("0", "", 1).is_err());
    }

    #[test]
    fn yes_is_told_from_no_only_by_name() {
        let positive = |names: [&str; 2]| Labels::new(names.map(String::from).into()).positive();
        assert_eq!(positive(["LABEL_0", "LABEL_1"]), Some(1));
        assert_eq!(positive(["entailment", "not_entailment"]), Some(0));
        assert_eq!(positive(["different", "same"]), None);
    }
}

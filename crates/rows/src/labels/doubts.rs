//! Finds the labels of a training file that cannot have been meant, and words their likely cause.

use std::collections::{HashMap, HashSet};

use diptych_data::{excerpt, parse_number};

use super::names::folded;

/// What tables and programs write for a missing value.
const MISSING: &[&str] = &[
    "",
    "nan",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nat",
    "null",
    "\\n",
    "undefined",
    "#value!",
    "#ref!",
    "#div/0!",
    "#name?",
];
/// These mark a missing class too, but among tags they may be those of punctuation.
const MISSING_CLASS: &[&str] = &["-", "--", "?", "[]"];
/// These may well be classes, as `none` is beside `racism` and `sexism`.
const PERHAPS_MISSING: &[&str] = &["na", "none", "nil", "missing", "unknown", "unlabeled"];
const COLUMN_NAMES: &[&str] = &[
    "label",
    "labels",
    "gold_label",
    "class",
    "category",
    "target",
    "sentiment",
    "intent",
    "tag",
    "tags",
    "ner",
    "ner_tags",
    "标签",
];
/// These seldom occur within one name.
const LIST_SEPARATORS: &[char] = &[',', ';', '|', '、'];
/// These do, as in `Sci/Tech` and `very positive`.
const OTHER_SEPARATORS: &[char] = &['/', '+', '#', '&', ' '];
/// The most warnings of one kind.
const MOST_WARNINGS: usize = 3;

/// A label, as it is first spelled.
#[derive(Debug)]
struct Entry<'a> {
    spelling: &'a str,
    folded: String,
    line: usize,
    count: usize,
}

/// A line, and what is doubtful about the label on it.
type Doubt = (usize, String);

/// How often each label of a file occurs, and where it first does.
#[derive(Debug)]
pub struct LabelCounts<'a> {
    /// In the order of the file.
    entries: Vec<Entry<'a>>,
    total: usize,
}

impl<'a> LabelCounts<'a> {
    /// Counts labels, each with its line.
    pub fn new(labels: impl IntoIterator<Item = (&'a str, usize)>) -> Self {
        let (mut entries, mut by_spelling, mut by_folded) =
            (Vec::<Entry>::new(), HashMap::new(), HashMap::new());
        for (spelling, line) in labels {
            let index = *by_spelling.entry(spelling).or_insert_with(|| {
                *by_folded.entry(folded(spelling)).or_insert_with_key(|folded| {
                    entries.push(Entry { spelling, folded: folded.clone(), line, count: 0 });
                    entries.len() - 1
                })
            });
            entries[index].count += 1;
        }
        Self { total: entries.iter().map(|entry| entry.count).sum(), entries }
    }

    /// The warnings for the file called `file`, if these labels are classes.
    pub fn doubts_of_classes(&self, file: &str) -> Vec<String> {
        let (labels, records) = (self.entries.len(), self.total);
        if records >= 20 && 2 * labels > records || records >= 8 && labels == records {
            let cause = match self.entries.iter().all(Entry::is_number) {
                true => "ids, or scores that need --regression (`regression` in Rust)",
                false => "ids or texts",
            };
            return self.too_many(file, "records", cause);
        }
        let stray = |entry: &Entry| {
            (self.missing_class(entry))
                .or_else(|| self.header(entry))
                .or_else(|| self.word_among_numbers(entry))
        };
        self.doubts(file, stray)
    }

    /// The warnings for the file called `file`, if these labels are tags. `has_prefix` says whether a
    /// tag is `O` or marks its word's place in an entity.
    pub fn doubts_of_tags(&self, file: &str, has_prefix: impl Fn(&str) -> bool) -> Vec<String> {
        if self.entries.len() >= 60 && 10 * self.entries.len() > self.total {
            return self.too_many(file, "words", "words or ids");
        }
        let prefixed = self.entries.iter().filter(|entry| has_prefix(entry.spelling)).count();
        let most_have_prefixes = prefixed > 1 && 2 * prefixed > self.entries.len();
        let stray = |entry: &Entry| {
            let missing = MISSING.contains(&&*entry.folded).then(|| entry.missing());
            let lacks_prefix = most_have_prefixes && !has_prefix(entry.spelling);
            let bare = lacks_prefix.then(|| entry.doubt("has no prefix such as B- or I-, as most tags do. It may be mistyped, or come from another column"));
            missing.or_else(|| self.header(entry)).or(bare)
        };
        self.doubts(file, stray)
    }

    fn doubts(&self, file: &str, stray: impl Fn(&Entry) -> Option<Doubt>) -> Vec<String> {
        let strays = self.entries.iter().filter_map(stray).take(MOST_WARNINGS);
        let twins = self.twins().into_iter().take(MOST_WARNINGS);
        let mut doubts = Vec::from_iter(strays.chain(twins).chain(self.joined()));
        doubts.sort();
        doubts.into_iter().map(|(line, doubt)| format!("{file}, line {line}: {doubt}")).collect()
    }

    fn too_many(&self, file: &str, unit: &str, cause: &str) -> Vec<String> {
        let (labels, total, first) = (self.entries.len(), self.total, &self.entries[0]);
        vec![format!(
            "{file}, line {}: {total} {unit} have {labels} different labels, such as {:?}. The column may hold {cause}; choose it with --label-column (`Columns::label` in Rust)",
            first.line,
            excerpt(first.spelling)
        )]
    }

    fn others(&self, entry: &Entry) -> impl Iterator<Item = &Entry<'a>> {
        let folded = entry.folded.clone();
        self.entries.iter().filter(move |other| other.folded != folded)
    }

    fn has(&self, folded: &str) -> bool {
        self.entries.iter().any(|entry| entry.folded == folded)
    }

    fn missing_class(&self, entry: &Entry) -> Option<Doubt> {
        let name = entry.folded.as_str();
        // Python's `None` and R's `NA` stand out among numbers, and among names in lower case.
        let stands_out = || {
            let is_lower = |entry: &Entry| !entry.spelling.contains(char::is_uppercase);
            self.others(entry)
                .all(|other| other.is_number() || ["true", "false"].contains(&&*other.folded))
                || !is_lower(entry) && self.others(entry).all(is_lower)
        };
        let is_missing = MISSING.contains(&name)
            || MISSING_CLASS.contains(&name) && !self.has("+")
            || PERHAPS_MISSING.contains(&name) && stands_out()
            || parse_number(name) == Some(-1.0) && (self.has("0") || self.has("0.0"));
        is_missing.then(|| entry.missing())
    }

    /// A column's name that is rare, as in files that were joined, or a first label that never comes again.
    fn header(&self, entry: &Entry) -> Option<Doubt> {
        let is_first_only = entry.count == 1 && entry.folded == self.entries[0].folded;
        let is_header = match COLUMN_NAMES.contains(&&*entry.folded) {
            true => is_first_only || 3 * entry.count * self.entries.len() < self.total,
            false => {
                is_first_only
                    && !entry.is_number()
                    && self.total > 2
                    && (self.others(entry).all(Entry::is_number)
                        || self.others(entry).all(|other| other.count >= 10))
            }
        };
        is_header.then(|| entry.doubt("looks like a column's name, so a header row may have been taken as data. Remove the row, or pass --header if it is the first (`Columns::header` in Rust)"))
    }

    fn word_among_numbers(&self, entry: &Entry) -> Option<Doubt> {
        let is_stray = !entry.is_number()
            && !entry.folded.contains(|c: char| c.is_ascii_digit())
            && self.entries.len() > 2
            && self.others(entry).all(Entry::is_number);
        is_stray.then(|| entry.doubt("is the only one that is not a number. It may mark a missing value, or the row's cells may have shifted"))
    }

    /// Labels that are kept apart, though only punctuation or spacing tells them from an earlier one.
    fn twins(&self) -> Vec<Doubt> {
        let mut firsts = HashMap::new();
        let twin = |entry: &'_ Entry<'a>| {
            let trimmed =
                entry.folded.trim_matches(['"', '\'', '`']).trim_end_matches(['.', '。', '!']);
            // A hyphen at either end is a sign, as in `-1` and the grade `B-`.
            let visible = trimmed.replace(['\u{200b}', '\u{feff}', '\u{ad}'], "");
            let words = Vec::from_iter(visible.trim().split([' ', '_', '-'])).join(" ");
            let (first, line) =
                *firsts.entry(words.clone()).or_insert((entry.spelling, entry.line));
            let why = match entry.folded.trim_end_matches(['.', '。'])
                == folded(first).trim_end_matches(['.', '。'])
            {
                true => "a final period",
                false => "punctuation or spacing",
            };
            let first_shown = excerpt(first);
            (first != entry.spelling && words.contains(char::is_alphanumeric)).then(|| {
                entry.doubt(&format!("differs from {first_shown:?} of line {line} only in {why}, and is a label of its own. If they are one, spell them alike"))
            })
        };
        self.entries.iter().filter_map(twin).collect()
    }

    /// Cells that list several labels.
    fn joined(&self) -> Option<Doubt> {
        let known = HashSet::<_>::from_iter(self.entries.iter().map(|entry| entry.folded.as_str()));
        let listed = self.entries.iter().flat_map(|entry| entry.parts(LIST_SEPARATORS));
        let is_shorter_as_lists = HashSet::<_>::from_iter(listed).len() < known.len();
        let parts_of = |entry| {
            [LIST_SEPARATORS, OTHER_SEPARATORS].into_iter().find_map(|separators| {
                let parts = Entry::parts(entry, separators);
                let are_labels = parts.iter().all(|part| known.contains(part))
                    || separators == LIST_SEPARATORS && is_shorter_as_lists;
                (parts.len() > 1 && are_labels).then_some(parts)
            })
        };
        let (first, single) =
            (self.entries.iter().find(|&entry| parts_of(entry).is_some())?, |entry| {
                parts_of(entry).unwrap_or_else(|| vec![Entry::bare(entry)])
            });
        let singles = HashSet::<_>::from_iter(self.entries.iter().flat_map(single)).len();
        let problem = format!(
            "looks like several labels in one cell. Each combination is a label of its own, which turns {singles} labels into {}; give each record one label, or use --multi-label, with a --label-separator if the usual ones do not split it",
            known.len()
        );
        Some(first.doubt(&problem))
    }
}

impl Entry<'_> {
    fn is_number(&self) -> bool {
        parse_number(&self.folded).is_some()
    }

    /// The label without the brackets and quotes of a list of one.
    fn bare(&self) -> &str {
        unwrapped(&self.folded)
    }

    fn parts(&self, separators: &[char]) -> Vec<&str> {
        self.folded.split(separators).map(unwrapped).filter(|part| !part.is_empty()).collect()
    }

    fn doubt(&self, problem: &str) -> Doubt {
        let times = if self.count == 1 { "once".into() } else { format!("{} times", self.count) };
        (
            self.line,
            format!("the label {:?}, which occurs {times}, {problem}", excerpt(self.spelling)),
        )
    }

    fn missing(&self) -> Doubt {
        self.doubt("is taken as a class, but it may mark a missing value. To skip such records, list the real labels in --labels and add --skip-invalid (`labels` and `skip_invalid` in Rust)")
    }
}

fn unwrapped(part: &str) -> &str {
    part.trim_matches(['[', ']', '\'', '"', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warnings for a file that has the `usual` labels ten times over, and then the `rare` ones once.
    fn doubts(usual: &[&str], rare: &[&str]) -> Vec<String> {
        let labels = usual.repeat(10).into_iter().chain(rare.iter().copied());
        LabelCounts::new(labels.zip(1..)).doubts_of_classes("f")
    }

    #[test]
    fn each_doubt_names_its_line_and_its_cause() {
        for (usual, rare, cause) in [
            (["0", "1"], "NaN", "missing value"),
            (["0", "1"], "None", "missing value"),
            (["0", "1"], "-1", "missing value"),
            (["ham", "spam"], "NA", "missing value"),
            (["entailment", "neutral"], "-", "missing value"),
            (["0", "1"], "good film", "not a number"),
            (["ham", "spam"], "label", "header row"),
            (["ham", "spam"], "Spam.", "a final period"),
            (["好", "差"], "好。", "a final period"),
            (["not spam", "spam"], "not_spam", "punctuation or spacing"),
            (["ham", "spam"], "spam\u{200b}", "punctuation or spacing"),
            (["ham", "spam"], "ham|spam", "turns 2 labels into 3"),
            (["ham", "spam"], "['ham', 'spam']", "several labels"),
            (["ham", "spam"], "ham spam", "several labels"),
            (["好", "差"], "好，差", "several labels"),
        ] {
            let found = doubts(&usual, &[rare]);
            let is_named = |doubt: &str| doubt.starts_with("f, line 21: ") && doubt.contains(cause);
            assert!(matches!(&found[..], [doubt] if is_named(doubt)), "{rare}: {found:?}");
        }
    }

    #[test]
    fn the_labels_of_well_known_data_sets_raise_no_doubt() {
        for labels in [
            &["World", "Sports", "Business", "Sci/Tech"][..],
            &["very negative", "negative", "neutral", "positive", "very positive"],
            &["none", "racism", "sexism"],
            &["-1", "1"],
            &["+", "-"],
            &["A", "A-", "A+", "B"],
            &["C", "C++", "C#"],
            &["EU", "NA", "SA"],
            &["0101", "101", "1E2", "100"],
            &["Arts, Crafts & Sewing", "Clothing, Shoes & Jewelry", "Books"],
            &["class", "function", "module"],
            &["1", "2", "3", "4+"],
        ] {
            assert_eq!(doubts(labels, &[]), [""; 0]);
        }
    }
}

//! Scores, which are JSON of any depth, as tables.

use serde::Serialize;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

/// The key under which scores hold those of the model that training started from.
pub const BEFORE_TRAINING: &str = "before_training";

/// Rows of cells, of which the first row and the first column are headings.
pub(crate) struct Table {
    pub title: String,
    pub rows: Vec<Vec<String>>,
}

/// One table of the plain values among `scores`, and then those of each object in it.
pub(crate) fn tables(title: &str, scores: &Map<String, Value>) -> Vec<Table> {
    if let Some(table) = of_groups(title, scores) {
        return vec![table];
    }
    let before = scores.get(BEFORE_TRAINING);
    let heading = match before {
        Some(_) => vec!["", "trained", "before training"],
        None => vec!["", "value"],
    };
    let mut rows = vec![Vec::from_iter(heading.into_iter().map(String::from))];
    for (name, value) in scores.iter().filter(|(_, value)| !value.is_object()) {
        let values = [value].into_iter().chain(before.map(|before| &before[name]));
        rows.push([name.clone()].into_iter().chain(values.map(|it| cell(name, it))).collect());
    }
    let own = (rows.len() > 1).then(|| Table { title: title.to_owned(), rows });
    let nested = scores.iter().filter(|(name, _)| *name != BEFORE_TRAINING);
    let nested = nested.filter_map(|(name, value)| {
        let title = if title.is_empty() { name.clone() } else { format!("{title}/{name}") };
        Some(tables(&title, value.as_object()?))
    });
    own.into_iter().chain(nested.flatten()).collect()
}

/// A table with a row for each of `groups`, such as labels, if all have the same plain scores.
fn of_groups(title: &str, groups: &Map<String, Value>) -> Option<Table> {
    let names = Vec::from_iter(groups.values().next()?.as_object()?.keys());
    let mut rows = vec![[&String::new()].into_iter().chain(names.clone()).cloned().collect()];
    for (group, scores) in groups {
        let scores = scores.as_object().filter(|scores| scores.keys().eq(names.iter().copied()))?;
        let cells = scores.iter().map(|(name, it)| (!it.is_object()).then(|| cell(name, it)));
        rows.push([Some(group.clone())].into_iter().chain(cells).collect::<Option<_>>()?);
    }
    Some(Table { title: title.to_owned(), rows })
}

/// Percentages get two decimals. Losses and thresholds are small numbers, and get four.
fn cell(name: &str, value: &Value) -> String {
    let is_small = ["loss", "mse", "thresh"].iter().any(|part| name.contains(part));
    match (value, value.as_f64()) {
        (Value::Null, _) => String::new(),
        (Value::String(text), _) => text.clone(),
        (_, Some(number)) if value.is_f64() => {
            format!("{number:.0$}", if is_small { 4 } else { 2 })
        }
        _ => value.to_string(),
    }
}

/// Scores as aligned tables for a terminal. `scores` is anything that is an object in JSON, such as what
/// `metrics.json` holds. Control characters in a label are escaped.
pub fn score_table(scores: &impl Serialize) -> String {
    let Ok(Value::Object(scores)) = serde_json::to_value(scores) else { return String::new() };
    Vec::from_iter(tables("", &scores).into_iter().map(aligned)).join("\n")
}

fn aligned(Table { title, mut rows }: Table) -> String {
    let has_heading = !title.is_empty() || rows[0].len() > 2;
    rows[0][0] = title;
    rows.drain(..usize::from(!has_heading));
    for cell in rows.iter_mut().flatten() {
        let shown =
            |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
        *cell = cell.chars().map(shown).collect();
    }
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.width());
            if column == 0 { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        Vec::from_iter(cells).join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn wide_characters_line_up_and_control_characters_are_text() {
        let scores = json!({
            "accuracy": 91.234, "loss": 0.25, "total": 7,
            "labels": {"正面": {"f1": 100.0, "support": 12}, "a\u{1b}[2J": {"f1": 5.0, "support": 3}},
        });
        let expected = "\
accuracy   91.23
loss      0.2500
total          7

labels          f1  support
正面        100.00       12
a\\u{1b}[2J    5.00        3
";
        assert_eq!(score_table(&scores), expected);
    }

    #[test]
    fn scores_before_training_stand_beside_the_trained_ones() {
        let scores = json!({"dev": {"spearman": 80.0, BEFORE_TRAINING: {"spearman": 50.0}}});
        let expected = "dev       trained  before training\nspearman    80.00            50.00\n";
        assert_eq!(score_table(&scores), expected);
    }
}

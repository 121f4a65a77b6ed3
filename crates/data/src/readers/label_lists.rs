//! A record's labels where it may have any number: in a list, in a delimited cell, or in a column for each.

use super::annotations;
use super::columns::{Columns, MultiLabel};
use crate::error::Result;
use crate::records::field::FieldValue;
use crate::records::python;
use crate::records::record::{Record, canonical_name};

/// The usual names of a field that lists labels. The first that a record has is taken.
const LISTS: [&str; 5] = ["labels", "label", "tags", "categories", "cats"];
/// What may stand between the labels in a cell, unless the user chooses.
const SEPARATORS: [char; 4] = [',', ';', '|', '\n'];
const LIST: &str = "a list of labels, such as [\"billing\", \"refund\"]";

/// The labels of a record that may have any number of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelList {
    /// The labels that it has, as they are spelled.
    pub chosen: Vec<String>,
    /// Every label, in the file's order, if the record says yes or no to each.
    pub offered: Vec<String>,
}

impl LabelList {
    fn of_flags<'a>(flags: impl IntoIterator<Item = (String, FieldValue<'a>)>) -> Result<Self> {
        let mut list = Self::default();
        for (name, field) in flags {
            let remedy = "1 or 0, as a column for one label is; if this column is no label, list those that \
                          are with --labels (`labels` in Rust)";
            if flag(&field).ok_or_else(|| field.invalid(remedy))? {
                list.chosen.push(name.clone());
            }
            list.offered.push(name);
        }
        Ok(list)
    }
}

/// Reads the label lists of one file.
pub(super) struct LabelLists {
    settings: MultiLabel,
    /// The columns that are a label each, as the first record shows. There may be none.
    label_columns: Option<Vec<String>>,
}

impl LabelLists {
    pub(super) fn new(settings: MultiLabel) -> Self {
        Self { settings, label_columns: None }
    }

    /// The record's labels, unless it is unlabelled. Its fields with the `taken` names hold something else.
    pub(super) fn read(
        &mut self,
        record: &Record<'_>,
        columns: &Columns,
        taken: &[&str],
    ) -> Result<Option<LabelList>> {
        if let Some(chosen) = annotations::choices(record, columns) {
            return Ok(chosen?.map(|chosen| LabelList { chosen, ..LabelList::default() }));
        } else if let Some(field) = record.column(&columns.label, &LISTS)? {
            return self.of_field(field).map(Some);
        }
        let known = &self.settings.known_labels;
        let names = self.label_columns.get_or_insert_with(|| label_columns(record, known, taken));
        let flags =
            names.iter().map(|name| Ok((name.clone(), record.require(&[&canonical_name(name)])?)));
        (!names.is_empty())
            .then(|| LabelList::of_flags(flags.collect::<Result<Vec<_>>>()?))
            .transpose()
    }

    fn of_field(&self, field: FieldValue<'_>) -> Result<LabelList> {
        if let Some(chosen) = field.text().ok().and_then(|text| tuple_or_set(&text)) {
            return Ok(LabelList { chosen, ..LabelList::default() });
        }
        let mut storage = String::new();
        let field = field.nested(&mut storage, LIST)?;
        let is_choices = || Record::object(&field).is_ok_and(|object| object.has("choices"));
        let mut chosen = if field.is_object() && !is_choices() {
            return LabelList::of_flags(field.entries()?);
        } else if field.is_list() || field.is_object() {
            annotations::classes(&field)?
        } else {
            let text = field.text()?;
            let parts = match &self.settings.separator {
                Some(separator) => Vec::from_iter(text.split(separator.as_str())),
                None => Vec::from_iter(text.split(SEPARATORS)),
            };
            parts.into_iter().map(|part| part.trim().to_owned()).collect()
        };
        chosen.retain(|name| !name.is_empty());
        Ok(LabelList { chosen, ..LabelList::default() })
    }
}

/// The names in a tuple or a set as Python prints it, which is how pandas saves scikit-learn's label lists.
fn tuple_or_set(cell: &str) -> Option<Vec<String>> {
    let cell = cell.trim().strip_prefix("set").unwrap_or(cell.trim());
    let within = |[open, close]: [char; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    let items = within(['(', ')']).or(within(['{', '}']))?.trim_end_matches(',');
    serde_json::from_str(&python::to_json(&format!("[{items}]"))?).ok()
}

/// The columns that are a label each: the `known` labels if the record has any of them, or else, with none known, all
/// that hold a yes or a no.
fn label_columns(record: &Record<'_>, known: &[String], taken: &[&str]) -> Vec<String> {
    if !known.is_empty() {
        let has_any = known.iter().map(|name| canonical_name(name));
        let has_any = { has_any }.any(|name| record.has(&name) && !taken.contains(&&*name));
        return if has_any { known.to_vec() } else { Vec::new() };
    }
    // pandas writes its index under no name, and reads that back as `Unnamed: 0`.
    let mut fields = record.fields_but(taken);
    fields.retain(|(name, _)| !name.is_empty() && !name.starts_with("Unnamed"));
    let (labels, others): (Vec<_>, Vec<_>) =
        fields.into_iter().partition(|(_, field)| flag(field).is_some());
    let labels = Vec::from_iter(labels.into_iter().map(|(name, _)| name));
    if !labels.is_empty() {
        let (file, remedy) = (record.file(), "--labels chooses the columns (`labels` in Rust)");
        log::info!(
            "{file}: reading a label from each of the columns {}; {remedy}",
            labels.join(", ")
        );
        for (name, field) in others {
            log::warn!(
                "{file}: `{name}` is not taken as a label, since its first value is {:?}; {remedy}",
                field.sample()
            );
        }
    }
    labels
}

/// Whether a field says yes. A spreadsheet's user may mark a cell with an x, and leave the others empty.
fn flag(field: &FieldValue<'_>) -> Option<bool> {
    match field.text().unwrap_or_default().trim().to_lowercase().as_str() {
        _ if field.is_list() || field.is_object() => None,
        "x" | "✓" | "✔" | "yes" | "y" => Some(true),
        "" | "no" | "n" => Some(false),
        _ => field.flag().ok(),
    }
}

//! A task in Label Studio's JSON export: `annotations`, each of which has a `result` for each control.

use super::values::{Span, add_span, classes, single_class};
use crate::error::Result;
use crate::excerpt::excerpt;
use crate::readers::columns::Columns;
use crate::records::field::FieldValue;
use crate::records::record::{Record, canonical_name};

pub(crate) struct Task<'a> {
    /// The list of annotations.
    pub(crate) field: FieldValue<'a>,
    /// The name of the control that the user chose as the label's column.
    control: Option<String>,
}

impl<'a> Task<'a> {
    /// The task that `record` is, unless the user chose one of its other fields for the label.
    pub(super) fn of(record: &Record<'a>, columns: &Columns) -> Option<Self> {
        let name = record.first_of(&["annotations", "completions"]).filter(|_| record.is_task)?;
        let field = record.get(&[name]).ok()??;
        let has_results = |first| Record::object(&first).is_ok_and(|first| first.has("result"));
        let is_task = field.list().ok()?.next().is_none_or(has_results);
        let control = columns.label.as_deref().map(canonical_name).filter(|choice| choice != name);
        let task = Self { field, control };
        let is_other_field = |choice: &String| record.has(choice) && !task.has_control(choice);
        (is_task && !task.control.as_ref().is_some_and(is_other_field)).then_some(task)
    }

    fn has_control(&self, name: &str) -> bool {
        let results = self.annotations().unwrap_or_default().into_iter().flatten();
        results.into_iter().any(|result| control_of(&result).is_ok_and(|control| control == name))
    }

    /// The class that its annotators chose.
    pub(super) fn class(&self) -> Result<Option<String>> {
        let class = self.agreed("choices", |values| match values {
            [] => Ok(None),
            [value] => single_class(value),
            [_, second, ..] => Err(second.invalid("the only choice that is made for the text")),
        })?;
        Ok(class.flatten())
    }

    /// All the classes that its annotators chose, or nothing if it has not been annotated.
    pub(super) fn classes(&self) -> Result<Option<Vec<String>>> {
        self.agreed("choices", |values| {
            let mut chosen = values.iter().map(classes).collect::<Result<Vec<_>>>()?.concat();
            chosen.sort();
            Ok(chosen)
        })
    }

    /// The spans that its annotators marked, or nothing if it has not been annotated.
    pub(crate) fn spans(&self) -> Result<Option<Vec<Span>>> {
        self.agreed("labels", |values| {
            let mut spans = Vec::new();
            values.iter().try_for_each(|value| add_span(value, &mut spans))?;
            spans.sort();
            Ok(spans)
        })
    }

    /// The results of each annotation that counts: those marked as ground truth, or else all that were
    /// not cancelled.
    fn annotations(&self) -> Result<Vec<Vec<Record<'a>>>> {
        let (mut all, mut ground_truth) = (Vec::new(), Vec::new());
        for annotation in self.field.list()? {
            let annotation = Record::object(&annotation)?;
            let is = |name| annotation.get(&[name])?.map_or(Ok(false), |flag| flag.flag());
            if !is("was_cancelled")? && !is("skipped")? {
                let results =
                    annotation.require(&["result"])?.list()?.map(|result| Record::object(&result));
                let list = if is("ground_truth")? { &mut ground_truth } else { &mut all };
                list.push(results.collect::<Result<_>>()?);
            }
        }
        Ok(if ground_truth.is_empty() { all } else { ground_truth })
    }

    /// What `read` makes of each annotation's values of one `kind`, which must be the same for all.
    fn agreed<T: PartialEq>(
        &self,
        kind: &str,
        read: impl Fn(&[FieldValue<'a>]) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut agreed = None;
        for results in self.annotations()? {
            let found = read(&self.values(&results, kind)?)?;
            if agreed.as_ref().is_some_and(|agreed| *agreed != found) {
                return Err(self.field.place().ambiguous(
                    "the task has several annotations, and they differ",
                    "keep one of them, or mark one as the ground truth",
                ));
            }
            agreed = Some(found);
        }
        Ok(agreed)
    }

    /// The values of those `results` that are of this `kind`, and from the chosen control.
    fn values(&self, results: &[Record<'a>], kind: &str) -> Result<Vec<FieldValue<'a>>> {
        let (mut values, mut controls) = (Vec::new(), Vec::new());
        for result in results {
            // A relation has no value.
            let Some(value) = result.get(&["value"])? else { continue };
            let (fields, control) = (Record::object(&value)?, control_of(result)?);
            // A choice with offsets is about a span, and not about the text.
            let is_kind = fields.has(kind) && (kind != "choices" || !fields.has("start"));
            if is_kind && self.control.as_ref().is_none_or(|chosen| *chosen == control) {
                values.push(value);
                controls.push(control);
            }
        }
        match controls.iter().find(|&control| *control != controls[0]) {
            Some(other) => Err(self.field.place().ambiguous(
                format!("both `{}` and `{}` label the text", excerpt(&controls[0]), excerpt(other)),
                "choose one of those names with --label-column (`Columns::label` in Rust)",
            )),
            None => Ok(values),
        }
    }
}

fn control_of(result: &Record<'_>) -> Result<String> {
    Ok(canonical_name(&result.optional_text(&["from_name"])?.unwrap_or_default()))
}

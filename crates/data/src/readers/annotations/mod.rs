//! Labels as annotation tools export them: a class in a list, character spans, and Label Studio's tasks.

mod label_studio;
mod values;

pub(super) use self::values::{SPAN, Span, classes, holds_spans, is_empty_list, spans};
use self::values::{START, single_class};
use super::columns::Columns;
use crate::error::Result;
use crate::records::field::FieldValue;
use crate::records::record::Record;

/// Fields that are taken only if they hold spans, since other files use these names for other things.
const SPAN_FIELDS: [&str; 4] = ["entities", "spans", "annotations", "annotation"];

/// A record's class, and the field that it is from.
pub(super) struct Class<'a> {
    pub(super) name: String,
    pub(super) field: FieldValue<'a>,
    /// Whether other files use that field for other things.
    pub(super) is_presumed: bool,
}

/// The class of a record, which is in the chosen field, in one with a `usual` name, or where a tool put it.
pub(super) fn class<'a>(
    record: &Record<'a>,
    columns: &Columns,
    usual: &[&str],
) -> Result<Option<Class<'a>>> {
    if let Some(task) = label_studio::Task::of(record, columns) {
        return Ok(task.class()?.map(|name| Class { name, field: task.field, is_presumed: false }));
    }
    let (field, is_presumed) = match record.column(&columns.label, usual)? {
        None if columns.label.is_none() => (doccano_classes(record), true),
        field => (field.filter(|field| !field.is_empty_cell()), false),
    };
    let Some(field) = field else { return Ok(None) };
    match single_class(&field) {
        Err(_) if is_presumed && columns.is_for_predicting => Ok(None),
        name => Ok(name?.map(|name| Class { name, field, is_presumed })),
    }
}

/// The classes that were chosen for a record, if it is a task of Label Studio.
pub(super) fn choices(
    record: &Record<'_>,
    columns: &Columns,
) -> Option<Result<Option<Vec<String>>>> {
    label_studio::Task::of(record, columns).map(|task| task.classes())
}

/// doccano's `cats`, or the `annotations` of its versions up to 1.2, which number their classes.
fn doccano_classes<'a>(record: &Record<'a>) -> Option<FieldValue<'a>> {
    let first = |name| {
        let field = record.get(&[name]).ok()??;
        Some((field.list().ok()?.next()?, field))
    };
    let is_class = |item: &FieldValue<'_>| {
        Record::object(item).is_ok_and(|item| item.has("label") && item.first_of(START).is_none())
    };
    let cats = first("cats").filter(|(item, _)| item.is_string());
    cats.or_else(|| first("annotations").filter(|(item, _)| is_class(item))).map(|(_, field)| field)
}

/// Where a record keeps its spans, if that is not in a field that could hold tags.
pub(super) enum SpanSource<'a> {
    /// The fields that are presumed to hold the spans. There is at least one, and several are an error.
    Presumed(Vec<FieldValue<'a>>),
    Task(label_studio::Task<'a>),
    /// Label Studio's JSON-MIN has no field for the spans of a text that was found to have none.
    Nothing,
}

impl<'a> SpanSource<'a> {
    /// `tag_fields` are the usual names of the field with a record's tags.
    pub(super) fn of(record: &Record<'a>, columns: &Columns, tag_fields: &[&str]) -> Option<Self> {
        if let Some(task) = label_studio::Task::of(record, columns) {
            return Some(Self::Task(task));
        }
        let field = |name: &str| record.filled(&[name]).ok()?;
        let tags = match &columns.label {
            Some(choice) => field(&record.chosen(choice)),
            None => record.first_of(tag_fields).and_then(field),
        };
        // A cell's list is still text here.
        let is = |field: &FieldValue<'_>, test: fn(&FieldValue<'_>) -> bool| {
            field.clone().nested(&mut String::new(), SPAN).is_ok_and(|list| test(&list))
        };
        // An empty list does not hide the spans in another field.
        if tags.as_ref().is_some_and(|tags| columns.label.is_some() || !is(tags, is_empty_list)) {
            return None;
        }
        let is_annotated = field("annotation_id").is_some();
        let names = record.names().filter(|name| is_annotated || SPAN_FIELDS.contains(name));
        let (mut found, others): (Vec<_>, Vec<_>) =
            names.filter_map(field).partition(|field| is(field, holds_spans));
        if found.is_empty() && tags.is_some() {
            return None;
        } else if found.is_empty() {
            let mut others = others.into_iter();
            found.extend(others.find(|it| is(it, |list| list.is_list() && is_empty_list(list))));
        }
        match (found.is_empty(), &columns.label) {
            (false, None) => Some(Self::Presumed(found)),
            // The chosen control found nothing in this text, whatever another control found.
            _ => is_annotated.then_some(Self::Nothing),
        }
    }
}

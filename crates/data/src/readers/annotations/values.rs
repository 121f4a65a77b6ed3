//! A class or a list of spans, in each of the forms that annotation tools write.

use crate::error::Result;
use crate::records::field::FieldValue;
use crate::records::record::Record;

pub(super) const START: &[&str] = &["start", "start_offset", "begin"];
const END: &[&str] = &["end", "end_offset"];
const TYPE: &[&str] = &["label", "labels", "type", "entity", "entity_group", "tag"];
pub(crate) const SPAN: &str =
    "a span, such as [0, 4, \"PER\"] or an object with `start`, `end` and `label`";

/// A labelled stretch of a text, as the file gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) start: usize,
    /// The offset just after it.
    pub(crate) end: usize,
    pub(crate) label: String,
    /// What the file says that the stretch reads.
    pub(crate) text: Option<String>,
}

/// A label as it is spelled, or the only one in a list.
pub(super) fn single_class(field: &FieldValue<'_>) -> Result<Option<String>> {
    let mut classes = classes(field)?;
    if classes.len() > 1 {
        return Err(field.invalid(
            "one class; for records with several, train with --multi-label (`multi_label` in Rust)",
        ));
    }
    Ok(classes.pop())
}

/// A label as it is spelled, or each one in a list.
pub(crate) fn classes(field: &FieldValue<'_>) -> Result<Vec<String>> {
    if !field.is_list() && !field.is_object() {
        return Ok(vec![field.text()?.trim().to_owned()]);
    } else if holds_spans(field) {
        return Err(field.place().ambiguous(
            format!("`{}` holds spans, and not a class", crate::excerpt(field.path())),
            "use the file for tagging, or choose the class with --label-column (`Columns::label` in Rust)",
        ));
    }
    let choices = Record::object(field).ok().and_then(|object| object.get(&["choices"]).ok()?);
    let class = |item: FieldValue<'_>| {
        let label = Record::object(&item).ok().and_then(|object| object.get(&["label"]).ok()?);
        Ok(label.unwrap_or(item).text()?.trim().to_owned())
    };
    choices.unwrap_or_else(|| field.clone()).one_or_many()?.map(class).collect()
}

/// Whether `field` is a list of spans that is not empty, or CLUENER's object of them.
pub(crate) fn holds_spans(field: &FieldValue<'_>) -> bool {
    if field.is_object() {
        let is_by_text = |value: FieldValue<'_>| {
            value
                .entries()
                .is_ok_and(|mut texts| texts.next().is_some_and(|(_, places)| holds_spans(&places)))
        };
        return field
            .entries()
            .is_ok_and(|mut labels| labels.next().is_some_and(|(_, value)| is_by_text(value)));
    }
    field.list().ok().and_then(|mut items| items.next()).is_some_and(|first| match first.list() {
        Ok(mut parts) => parts.next().is_some_and(|start| start.integer().is_ok()),
        Err(_) => Record::object(&first).is_ok_and(|span| span.first_of(START).is_some()),
    })
}

pub(crate) fn is_empty_list(field: &FieldValue<'_>) -> bool {
    field.list().is_ok_and(|items| items.len() == 0)
        || field.is_object() && field.entries().is_ok_and(|mut all| all.next().is_none())
}

/// The spans in a list, or in CLUENER's `{"label": {"text": [[first, last]]}}`.
pub(crate) fn spans(field: &FieldValue<'_>) -> Result<Vec<Span>> {
    let mut spans = Vec::new();
    if !field.is_object() {
        field.list()?.try_for_each(|item| add_span(&item, &mut spans))?;
        return Ok(spans);
    }
    for (label, texts) in field.entries()? {
        for (text, places) in texts.entries()? {
            for place in places.list()? {
                let [first, last] = &Vec::from_iter(place.list()?)[..] else {
                    return Err(place.invalid("[first, last]"));
                };
                let (label, text) = (label.clone(), Some(text.clone()));
                spans.push(Span {
                    start: offset(first)?,
                    end: offset(last)?.saturating_add(1),
                    label,
                    text,
                });
            }
        }
    }
    Ok(spans)
}

/// Adds a span once for each of its labels.
pub(super) fn add_span(item: &FieldValue<'_>, spans: &mut Vec<Span>) -> Result<()> {
    let (start, end, labels, text) = if item.is_object() {
        let span = Record::object(item)?;
        let labels = span.require(&[span.first_of(TYPE).unwrap_or(TYPE[0])])?;
        (span.require(START)?, span.require(END)?, labels, span.optional_text(&["text"])?)
    } else {
        let mut parts = item.clone().one_or_many()?;
        match [parts.next(), parts.next(), parts.next()] {
            [Some(start), Some(end), Some(label)] => (start, end, label, None),
            _ => return Err(item.invalid(SPAN)),
        }
    };
    let (start, end, before) = (offset(&start)?, offset(&end)?, spans.len());
    for label in labels.clone().one_or_many()? {
        spans.push(Span { start, end, label: label.text()?.trim().to_owned(), text: text.clone() });
    }
    if spans.len() == before || spans[before..].iter().any(|span| span.label.is_empty()) {
        return Err(labels.invalid("the name of the span's label"));
    }
    Ok(())
}

fn offset(value: &FieldValue<'_>) -> Result<usize> {
    usize::try_from(value.integer()?).map_err(|_| value.invalid("an offset of 0 or more"))
}

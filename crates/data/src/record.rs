//! Named fields, from a JSON object or a table's row, that know their place in the file.
//!
//! JSON stays unparsed until a field is asked for. That keeps a number as it was spelled (the
//! answer `1.50`, an id of 30 digits), shows repeated keys, and lets an error find its line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Place, Problem, Result, excerpt};

/// A piece of a file, and the line that it starts on.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) file: &'a str,
    pub(crate) text: &'a str,
    pub(crate) first_line: usize,
}

impl<'a> Source<'a> {
    /// The JSON values in the text: one document, or one after another as in JSON Lines.
    pub(crate) fn json_values(self) -> impl Iterator<Item = Result<Value<'a>>> {
        let values = serde_json::Deserializer::from_str(self.text).into_iter::<&RawValue>();
        values.map(move |raw| match raw {
            Ok(raw) => Ok(Value::new(self, Content::Json(raw.get()), "", "")),
            Err(error) => {
                let last_line = self.text.trim_end().lines().count().max(1);
                let line = self.first_line + error.line().clamp(1, last_line) - 1;
                let cause = match error.is_eof() {
                    true => json_cause(&error),
                    false => format!("{} at column {}", json_cause(&error), error.column()),
                };
                Err(Place::line(self.file, line).error(Problem::InvalidJson { cause }))
            }
        })
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr())
    }

    /// The place of `part`, which need not lie in the text. This scans the text: errors only.
    fn place(&self, part: &str, record: &str) -> Place {
        let before = self.text.get(..self.offset(part)).unwrap_or_default();
        let line = self.first_line + before.matches('\n').count();
        let record = (!record.is_empty()).then(|| record.to_owned());
        Place { record, ..Place::line(self.file, line) }
    }
}

/// A parser's message without its position, which counts from the piece and not the file.
fn json_cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// The form in which names are compared: `Text A` and `text-a` are `text_a`.
pub(crate) fn canonical_name(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

#[derive(Clone, Copy)]
enum Content<'a> {
    /// Valid JSON.
    Json(&'a str),
    /// A table's cell.
    Cell(&'a str),
}

/// The value of a field, or an item of a list.
#[derive(Clone)]
pub(crate) struct Value<'a> {
    source: Source<'a>,
    content: Content<'a>,
    /// The label of the record that holds it.
    record: String,
    /// Its path from that record.
    path: String,
}

impl<'a> Value<'a> {
    fn new(source: Source<'a>, content: Content<'a>, record: &str, path: &str) -> Self {
        Self { source, content, record: record.to_owned(), path: path.to_owned() }
    }

    fn spelling(&self) -> &'a str {
        let (Content::Json(text) | Content::Cell(text)) = self.content;
        text
    }

    /// Where a JSON value starts in its source's text, in bytes.
    pub(crate) fn offset(&self) -> usize {
        self.source.offset(self.spelling())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, Content::Json("null"))
    }

    pub(crate) fn is_empty_cell(&self) -> bool {
        matches!(self.content, Content::Cell(cell) if cell.trim().is_empty())
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.content, Content::Json(json) if json.starts_with('['))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self.content, Content::Json(json) if json.starts_with('{'))
    }

    pub(crate) fn invalid(&self, expected: &'static str) -> Error {
        let field = match self.path.as_str() {
            "" => "the record".to_owned(),
            path => format!("`{}`", excerpt(path)),
        };
        let found = match self.spelling() {
            "" => "empty".to_owned(),
            spelling => format!("`{}`", excerpt(spelling)),
        };
        let place = self.source.place(self.spelling(), &self.record);
        place.error(Problem::InvalidField { field, found, expected })
    }

    /// A string, or a number or truth value as it is spelled.
    pub(crate) fn text(&self) -> Result<String> {
        match self.content {
            Content::Json(json) if json.starts_with('"') => serde_json::from_str(json)
                .map_err(|_| self.invalid("valid Unicode, with no half of a surrogate pair")),
            _ if self.is_null() || self.is_list() || self.is_object() => {
                Err(self.invalid("a string"))
            }
            _ => Ok(self.spelling().to_owned()),
        }
    }

    /// A finite number, also when it is written as a string.
    pub(crate) fn number(&self) -> Result<f64> {
        let number = self.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
        number.filter(|number| number.is_finite()).ok_or_else(|| self.invalid("a finite number"))
    }

    /// A whole number, also as `"12"` or `12.0`.
    pub(crate) fn integer(&self) -> Result<i64> {
        let whole = self.number().ok().filter(|number| number.fract() == 0.0);
        whole.map(|number| number as i64).ok_or_else(|| self.invalid("a whole number"))
    }

    pub(crate) fn flag(&self) -> Result<bool> {
        match self.text().unwrap_or_default().trim().to_lowercase().as_str() {
            "true" | "1" | "1.0" => Ok(true),
            "false" | "0" | "0.0" => Ok(false),
            _ => Err(self.invalid("true or false")),
        }
    }

    /// Reads a cell that opens like a list or an object as JSON. Other values stay as they are.
    pub(crate) fn nested(self) -> Result<Self> {
        match self.content {
            Content::Cell(cell) if cell.trim_start().starts_with(['[', '{']) => {
                let raw: &RawValue = serde_json::from_str(cell).map_err(|_| {
                    self.invalid("JSON, with double quotes; plain text goes in an `answer` column")
                })?;
                Ok(Self { content: Content::Json(raw.get()), ..self })
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn list(&self) -> Result<Vec<Self>> {
        let items: Vec<&RawValue> = self.parse().ok_or_else(|| self.invalid("a list"))?;
        let item = |(index, raw): (usize, &'a RawValue)| {
            let path = format!("{}[{index}]", self.path);
            Self::new(self.source, Content::Json(raw.get()), &self.record, &path)
        };
        Ok(items.into_iter().enumerate().map(item).collect())
    }

    /// A list's items, or else the value alone.
    pub(crate) fn one_or_many(self) -> Result<Vec<Self>> {
        if self.is_list() { self.list() } else { Ok(vec![self]) }
    }

    /// An object's keys as they are written, repeats included, and their values.
    pub(crate) fn entries(&self) -> Result<Vec<(String, Self)>> {
        let entry = |(key, raw): (String, &'a RawValue)| {
            let value = Self::new(self.source, Content::Json(raw.get()), &self.record, &key);
            (key, value)
        };
        Ok(self.raw_entries()?.into_iter().map(entry).collect())
    }

    pub(crate) fn record(&self) -> Result<Record<'a>> {
        let field = |(key, raw): (String, &'a RawValue)| (key, Content::Json(raw.get()));
        let label = match (self.record.as_str(), self.path.as_str()) {
            (only, "") | ("", only) => only.to_owned(),
            (outer, inner) => format!("{outer}.{inner}"),
        };
        let fields = self.raw_entries()?.into_iter().map(field);
        Ok(Record::new(self.source, self.spelling(), label, fields))
    }

    fn raw_entries(&self) -> Result<Vec<(String, &'a RawValue)>> {
        self.parse().map(|Entries(entries)| entries).ok_or_else(|| self.invalid("a JSON object"))
    }

    fn parse<T: Deserialize<'a>>(&self) -> Option<T> {
        let Content::Json(json) = self.content else { return None };
        serde_json::from_str(json).ok()
    }
}

/// A JSON object or a table's row.
pub(crate) struct Record<'a> {
    source: Source<'a>,
    spelling: &'a str,
    label: String,
    fields: Vec<(String, Content<'a>)>,
}

impl<'a> Record<'a> {
    fn new(
        source: Source<'a>,
        spelling: &'a str,
        label: String,
        fields: impl Iterator<Item = (String, Content<'a>)>,
    ) -> Self {
        let fields = fields.map(|(name, content)| (canonical_name(&name), content)).collect();
        Self { source, spelling, label, fields }
    }

    pub(crate) fn row(file: &'a str, line: usize, header: &[String], cells: &'a [String]) -> Self {
        let fields = header.iter().cloned().zip(cells.iter().map(|cell| Content::Cell(cell)));
        Self::new(Source { file, text: "", first_line: line }, "", String::new(), fields)
    }

    /// Sets what errors call the record.
    pub(crate) fn relabel(&mut self, label: String) {
        self.label = label;
    }

    pub(crate) fn place(&self) -> Place {
        self.source.place(self.spelling, &self.label)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|(field, _)| field == name)
    }

    /// The first of `names` that is a field.
    pub(crate) fn first_of<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.has(name))
    }

    /// The name of the field that the user chose, by its name or by its number from 1.
    pub(crate) fn chosen(&self, choice: &str) -> String {
        let name = canonical_name(choice);
        let numbered = || self.fields.get(name.parse::<usize>().ok()?.checked_sub(1)?);
        numbered().filter(|_| !self.has(&name)).map_or(name.clone(), |(name, _)| name.clone())
    }

    /// The field that goes by one of `names`, unless it is absent or null. Two are an error.
    pub(crate) fn get(&self, names: &[&str]) -> Result<Option<Value<'a>>> {
        let mut values = (self.fields.iter())
            .filter(|(name, _)| names.contains(&name.as_str()))
            .map(|(name, content)| Value::new(self.source, *content, &self.label, name))
            .filter(|value| !value.is_null());
        match (values.next(), values.next()) {
            (Some(first), Some(second)) => Err(self.place().error(Problem::Ambiguous {
                cause: format!("`{}` and `{}` name the same field", first.path, second.path),
                remedy: "remove or rename one of them",
            })),
            (first, _) => Ok(first),
        }
    }

    /// Like [`Self::get`], but an empty cell counts as absent.
    pub(crate) fn filled(&self, names: &[&str]) -> Result<Option<Value<'a>>> {
        Ok(self.get(names)?.filter(|value| !value.is_empty_cell()))
    }

    pub(crate) fn optional_text(&self, names: &[&str]) -> Result<Option<String>> {
        self.filled(names)?.map(|value| value.text()).transpose()
    }

    /// A field that must be present. A null is left for the conversion to take or refuse.
    pub(crate) fn require(&self, names: &[&str]) -> Result<Value<'a>> {
        if let Some(value) = self.get(names)? {
            return Ok(value);
        }
        if let Some((name, null)) = self.fields.iter().find(|(name, _)| names.contains(&&**name)) {
            return Ok(Value::new(self.source, *null, &self.label, name));
        }
        let found: Vec<&str> = self.fields.iter().map(|(name, _)| name.as_str()).collect();
        let found = if found.is_empty() { "none".into() } else { excerpt(&found.join(", ")) };
        Err(self.place().error(Problem::MissingField { field: names[0].to_owned(), found }))
    }
}

/// An object's entries in order. A map type would merge repeated keys.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

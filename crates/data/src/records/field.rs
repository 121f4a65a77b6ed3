//! The value of a field, from JSON or a table's cell.
//!
//! JSON stays unparsed until a field is asked for. That keeps a number as it was spelled (the
//! answer `1.50`, an id of 30 digits), shows repeated keys, and lets an error find its line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::origin::Origin;
use super::python;
use crate::error::{Error, Place, Problem, Result};
use crate::excerpt::excerpt;
use crate::limits::RECORD_BYTES;

/// Parses a finite number, which may have a decimal comma.
pub fn parse_number(text: &str) -> Option<f64> {
    text.trim().replacen(',', ".", 1).parse().ok().filter(|number: &f64| number.is_finite())
}

/// A field as the file spells it.
#[derive(Clone, Copy)]
pub(super) enum RawField<'a> {
    /// Valid JSON.
    Json(&'a str),
    /// A table's cell.
    Cell(&'a str),
}

/// The value of a field, or an item of a list.
#[derive(Clone)]
pub(crate) struct FieldValue<'a> {
    pub(super) origin: Origin<'a>,
    content: RawField<'a>,
    /// The label of the record that holds it.
    pub(super) record: String,
    /// Its path from that record.
    pub(super) path: String,
}

impl<'a> FieldValue<'a> {
    pub(super) fn new(origin: Origin<'a>, content: RawField<'a>, record: &str, path: &str) -> Self {
        Self { origin, content, record: record.to_owned(), path: path.to_owned() }
    }

    /// The name of its field, or its path from its record.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// The start of its text or of its JSON, for a notice.
    pub(crate) fn sample(&self) -> String {
        self.text().map_or_else(|_| excerpt(self.spelling()), |text| excerpt(&text))
    }

    pub(super) fn spelling(&self) -> &'a str {
        let (RawField::Json(text) | RawField::Cell(text)) = self.content;
        text
    }

    pub(crate) fn place(&self) -> Place {
        self.origin.place(self.spelling(), &self.record)
    }

    /// A cell without the spaces around it. JSON stays as it is.
    pub(crate) fn trimmed(self) -> Self {
        let RawField::Cell(cell) = self.content else { return self };
        Self { content: RawField::Cell(cell.trim()), ..self }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, RawField::Json("null"))
    }

    pub(crate) fn is_empty_cell(&self) -> bool {
        matches!(self.content, RawField::Cell(cell) if cell.trim().is_empty())
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.content, RawField::Json(json) if json.starts_with('['))
    }

    pub(crate) fn is_string(&self) -> bool {
        matches!(self.content, RawField::Json(json) if json.starts_with('"'))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self.content, RawField::Json(json) if json.starts_with('{'))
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
        self.place().error(Problem::InvalidField { field, found, expected })
    }

    /// A string, or a number or truth value as it is spelled.
    pub(crate) fn text(&self) -> Result<String> {
        RECORD_BYTES.check(self.spelling().len()).map_err(|problem| self.place().error(problem))?;
        match self.content {
            RawField::Json(json) if json.starts_with('"') => serde_json::from_str(json)
                .map_err(|_| self.invalid("valid Unicode, with no half of a surrogate pair")),
            _ if self.is_null() || self.is_list() || self.is_object() => {
                Err(self.invalid("a string"))
            }
            _ => Ok(self.spelling().to_owned()),
        }
    }

    /// The value as JSON, unless it is spelled with more than `most_bytes`. A cell is a string.
    pub(crate) fn to_json(&self, most_bytes: usize) -> Option<serde_json::Value> {
        match self.content {
            _ if self.spelling().len() > most_bytes => None,
            RawField::Cell(cell) => Some(cell.into()),
            RawField::Json(_) => self.parse(),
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

    /// Parses a cell or a string that holds a list or an object, in JSON or as Python prints it. The
    /// result borrows from `storage`. Other values stay as they are.
    pub(crate) fn nested(self, storage: &'a mut String, expected: &'static str) -> Result<Self> {
        let is_cell = matches!(self.content, RawField::Cell(_));
        let opening =
            if is_cell { self.spelling() } else { self.spelling().strip_prefix('"').unwrap_or("") };
        if !opening.trim_start().starts_with(['[', '{']) {
            return Ok(self);
        }
        let is_json = |text: &String| serde_json::from_str::<IgnoredAny>(text).is_ok();
        let text = self.text()?;
        match if is_json(&text) { Some(text) } else { python::to_json(&text).filter(is_json) } {
            Some(json) => *storage = json,
            None if is_cell => return Err(self.invalid(expected)),
            None => return Ok(self),
        }
        let origin = Origin::row(self.origin.file, self.origin.line(self.spelling()));
        Ok(Self { origin, content: RawField::Json(storage.trim()), ..self })
    }

    pub(crate) fn list(&self) -> Result<impl ExactSizeIterator<Item = Self> + use<'a>> {
        if self.is_list() { self.clone().one_or_many() } else { Err(self.invalid("a list")) }
    }

    /// A list's items, or else the value alone.
    pub(crate) fn one_or_many(self) -> Result<impl ExactSizeIterator<Item = Self> + use<'a>> {
        let items: Option<Vec<&'a RawValue>> = match self.is_list() {
            true => Some(self.parse().ok_or_else(|| self.invalid("a list"))?),
            false => None,
        };
        Ok((0..items.as_ref().map_or(1, Vec::len)).map(move |index| match &items {
            Some(items) => {
                let path = format!("{}[{index}]", self.path);
                Self::new(self.origin, RawField::Json(items[index].get()), &self.record, &path)
            }
            None => self.clone(),
        }))
    }

    /// An object's keys as they are written, repeats included, and their values.
    pub(crate) fn entries(&self) -> Result<impl Iterator<Item = (String, Self)>> {
        Ok(self.raw_entries()?.into_iter().map(|(key, raw)| {
            let value = Self::new(self.origin, RawField::Json(raw.get()), &self.record, &key);
            (key, value)
        }))
    }

    pub(super) fn raw_entries(&self) -> Result<Vec<(String, &'a RawValue)>> {
        self.parse().map(|Entries(entries)| entries).ok_or_else(|| self.invalid("a JSON object"))
    }

    fn parse<T: Deserialize<'a>>(&self) -> Option<T> {
        let RawField::Json(json) = self.content else { return None };
        serde_json::from_str(json).ok()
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

//! Named fields, from a JSON object or a table's row, that know their place in the file.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::field::{FieldValue, RawField};
use super::origin::Origin;
use crate::error::{Place, Problem, Result};
use crate::excerpt::excerpt;

/// The form in which names are compared: `Text A` and `text-a` are `text_a`.
pub(crate) fn canonical_name(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// The index of a column that the user chose by its number from 1.
pub(crate) fn column_index(choice: &str) -> Option<usize> {
    choice.trim().parse::<usize>().ok()?.checked_sub(1)
}

/// A JSON object or a table's row.
pub(crate) struct Record<'a> {
    origin: Origin<'a>,
    spelling: &'a str,
    /// What errors call the record.
    pub(crate) label: String,
    /// The fields, under their canonical names.
    fields: Vec<(Cow<'a, str>, RawField<'a>)>,
    /// The names of a row's columns, as its header has them.
    header: &'a [String],
    /// For each line break within a row, the cell that holds it and whether the file has CRLF there.
    breaks: &'a [(usize, bool)],
    /// Whether an annotation tool has put the text and the user's other fields under `data`.
    pub(crate) is_task: bool,
}

impl<'a> Record<'a> {
    /// The names in `header` are canonical.
    pub(crate) fn row(
        file: &'a str,
        line: usize,
        header: &'a [String],
        cells: &'a [String],
    ) -> Self {
        let field = |(name, cell): (&'a String, &'a String)| (name.into(), RawField::Cell(cell));
        let fields = header.iter().zip(cells).map(field).collect();
        Self {
            origin: Origin::row(file, line),
            spelling: "",
            label: String::new(),
            fields,
            header,
            breaks: &[],
            is_task: false,
        }
    }

    /// Adds what the file has in place of canonical names and of LF.
    pub(super) fn written_with(self, header: &'a [String], breaks: &'a [(usize, bool)]) -> Self {
        Self { header, breaks, ..self }
    }

    pub(crate) fn object(value: &FieldValue<'a>) -> Result<Self> {
        let field = |(key, raw): (String, &'a RawValue)| {
            (canonical_name(&key).into(), RawField::Json(raw.get()))
        };
        let label = match (value.record.as_str(), value.path.as_str()) {
            (only, "") | ("", only) => only.to_owned(),
            // A name such as `question 7` is no path.
            (outer, inner) if outer.contains(' ') => format!("{outer}, {inner}"),
            (outer, inner) => format!("{outer}.{inner}"),
        };
        let fields = value.raw_entries()?.into_iter().map(field).collect();
        let (origin, spelling) = (value.origin, value.spelling());
        Ok(Self { origin, spelling, label, fields, header: &[], breaks: &[], is_task: false })
    }

    /// A record of texts: an object, or spaCy's pair of a text and an object. What an annotation tool
    /// keeps under `data` counts as the record's own.
    pub(super) fn of_texts(value: &FieldValue<'a>) -> Result<Self> {
        if let Some([text, annotations]) = text_and_object(value) {
            let mut record = Self::object(&annotations)?;
            record.fields.push(("text".into(), RawField::Json(text.spelling())));
            return Ok(record);
        }
        let mut record = Self::object(value)?;
        let Ok(Some(data)) = record.get(&["data"]) else { return Ok(record) };
        let is_exported = record.first_of(&["annotations", "completions", "predictions"]).is_some()
            || record.names().all(|name| ["id", "data", "meta"].contains(&name));
        record.is_task = is_exported && data.is_object() && !record.has("text");
        if record.is_task {
            let mut fields = Self::object(&data)?.fields;
            fields.retain(|(name, _)| name == "id" || !record.has(name));
            // The user's own id says more than the tool's.
            record.fields.retain(|(name, _)| !fields.iter().any(|(own, _)| own == name));
            record.fields.splice(..0, fields);
        }
        Ok(record)
    }

    pub(crate) fn file(&self) -> &'a str {
        self.origin.file
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    /// The fields whose canonical names are not among `taken`, each with its name as the file has it.
    pub(crate) fn fields_but(&self, taken: &[&str]) -> Vec<(String, FieldValue<'a>)> {
        if self.names().all(|name| taken.contains(&name)) {
            return Vec::new();
        }
        let object = FieldValue::new(self.origin, RawField::Json(self.spelling), "", "");
        let written = match self.header {
            [] => Vec::from_iter(object.raw_entries().into_iter().flatten().map(|(key, _)| key)),
            header => header.to_vec(),
        };
        let others =
            self.fields.iter().enumerate().filter(|(_, (name, _))| !taken.contains(&&**name));
        Vec::from_iter(others.map(|(index, (name, content))| {
            let written = written.get(index).filter(|written| canonical_name(written) == *name);
            let value = FieldValue::new(self.origin, *content, &self.label, name);
            (written.map_or(&**name, |written| written.trim()).to_owned(), value)
        }))
    }

    /// The text of one of its fields, with each line break as the file has it. A cell's own text has LF.
    pub(crate) fn as_written(&self, value: &FieldValue<'a>) -> Result<String> {
        let (text, cell) = (value.text()?, self.names().position(|name| name == value.path));
        let mut breaks = self.breaks.iter().filter(|(index, _)| Some(*index) == cell);
        if !breaks.clone().any(|&(_, is_crlf)| is_crlf) {
            return Ok(text);
        }
        let end = |line| {
            [line, breaks.next().map_or("", |&(_, is_crlf)| if is_crlf { "\r\n" } else { "\n" })]
        };
        Ok(text.split('\n').flat_map(end).collect())
    }

    /// The line that it starts on.
    pub(crate) fn line(&self) -> usize {
        self.origin.line(self.spelling)
    }

    pub(crate) fn place(&self) -> Place {
        self.origin.place(self.spelling, &self.label)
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
        let numbered = || self.fields.get(column_index(&name)?);
        numbered().filter(|_| !self.has(&name)).map_or(name.clone(), |(name, _)| name.to_string())
    }

    /// The field that the user chose, which must be present, or else the first with a `usual` name.
    pub(crate) fn column(
        &self,
        choice: &Option<String>,
        usual: &[&str],
    ) -> Result<Option<FieldValue<'a>>> {
        let Some(choice) = choice else { return self.get(self.first_of(usual).as_slice()) };
        Ok(Some(self.require(&[&self.chosen(choice)])?).filter(|value| !value.is_null()))
    }

    /// The id in the field that the user chose, or else in one with a usual name.
    pub(crate) fn id_field(&self, choice: &Option<String>) -> Result<Option<FieldValue<'a>>> {
        Ok(self.column(choice, &["id", "idx", "index", "qid"])?.filter(|id| !id.is_empty_cell()))
    }

    pub(crate) fn id(&self, choice: &Option<String>) -> Result<Option<String>> {
        self.id_field(choice)?.map(|id| id.trimmed().text()).transpose()
    }

    /// The text under one of its `usual` names, or else under `data`, where doccano 1.3 to 1.5 put it.
    pub(crate) fn require_text(&self, usual: &[&str]) -> Result<FieldValue<'a>> {
        match self.first_of(usual).is_none().then(|| self.get(&["data"])) {
            Some(Ok(Some(data))) if data.is_string() => Ok(data),
            _ => self.require(usual),
        }
    }

    /// The field that goes by one of `names`, unless it is absent or null. Two are an error.
    pub(crate) fn get(&self, names: &[&str]) -> Result<Option<FieldValue<'a>>> {
        let mut values = (self.fields.iter())
            .filter(|(name, _)| names.contains(&&**name))
            .map(|(name, content)| FieldValue::new(self.origin, *content, &self.label, name))
            .filter(|value| !value.is_null());
        match (values.next(), values.next()) {
            (Some(first), Some(second)) => Err(self.place().ambiguous(
                format!("`{}` and `{}` name the same field", first.path, second.path),
                "remove or rename one of them",
            )),
            (first, _) => Ok(first),
        }
    }

    /// Like [`Self::get`], but an empty cell counts as absent.
    pub(crate) fn filled(&self, names: &[&str]) -> Result<Option<FieldValue<'a>>> {
        Ok(self.get(names)?.filter(|value| !value.is_empty_cell()))
    }

    pub(crate) fn optional_text(&self, names: &[&str]) -> Result<Option<String>> {
        self.filled(names)?.map(|value| value.text()).transpose()
    }

    /// An id or a name, of which spaces around a cell are no part.
    pub(crate) fn optional_name(&self, names: &[&str]) -> Result<Option<String>> {
        self.filled(names)?.map(|value| value.trimmed().text()).transpose()
    }

    /// A field that must be present. A null is left for the conversion to take or refuse.
    pub(crate) fn require(&self, names: &[&str]) -> Result<FieldValue<'a>> {
        if let Some(value) = self.get(names)? {
            return Ok(value);
        }
        if let Some((name, null)) = self.fields.iter().find(|(name, _)| names.contains(&&**name)) {
            return Ok(FieldValue::new(self.origin, *null, &self.label, name));
        }
        let found = Vec::from_iter(self.names());
        let found = if found.is_empty() { "none".into() } else { excerpt(&found.join(", ")) };
        Err(self.place().error(Problem::MissingField { field: names[0].to_owned(), found }))
    }
}

/// The two items of `["a text", {…}]`.
pub(super) fn text_and_object<'a>(value: &FieldValue<'a>) -> Option<[FieldValue<'a>; 2]> {
    let opens_with_text = value.is_list() && value.spelling()[1..].trim_start().starts_with('"');
    let mut items = opens_with_text.then(|| value.list().ok())?.filter(|items| items.len() == 2)?;
    Some([items.next()?, items.next().filter(FieldValue::is_object)?])
}

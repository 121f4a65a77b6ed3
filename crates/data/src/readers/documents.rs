//! Documents to search: records with a text, or the distinct contexts of a file of questions.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

use super::columns::Columns;
use super::layout::{Unnamed, open_texts};
use crate::error::{Error, Result};
use crate::excerpt::excerpt;
use crate::input::Input;
use crate::records::field::FieldValue;
use crate::records::header::KeyColumn;
use crate::records::record::Record;
use crate::records::stream::{RecordStream, impl_record_iterator};

/// The names of each field, in the order in which they are preferred.
const TEXT: &[&str] = &[
    "text",
    "contents",
    "content",
    "body",
    "context",
    "context_text",
    "passage",
    "passage_text",
    "page_content",
    "paragraph",
    "document",
    "article",
    "abstract",
];
const ID: &[&str] =
    &["id", "_id", "doc_id", "docid", "document_id", "passage_id", "pid", "context_id"];
/// Beside a question, `id` is the question's.
const CONTEXT_ID: &[&str] = &["context_id", "passage_id", "doc_id", "document_id"];
const CONTEXT: &[&str] = &["context", "context_text", "passage"];

const MAX_ID_BYTES: usize = 1 << 10;
/// The most JSON of one record's other fields. Each passage of the record repeats it.
const MAX_FIELDS_BYTES: usize = 4 << 10;
/// A field must still parse when it lies within other JSON, and the parser stops at 128 levels.
const MAX_FIELD_DEPTH: usize = 32;

/// A text, with what its record says about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentRecord {
    /// The record's own id.
    pub id: Option<String>,
    /// Its title, or that of the article that holds it.
    pub title: Option<String>,
    /// The text, with its line ends as the file has them.
    pub text: String,
    /// The other fields, as far as they fit in 4 KiB of JSON.
    pub fields: Map<String, Value>,
    /// The line that the record starts on, counted from 1.
    pub line: usize,
    /// Its place among the file's documents, from 0. Skipped ones count, and repeated contexts do not.
    pub index: usize,
}

/// A stream of [`DocumentRecord`]s, which ends after its first error.
pub struct DocumentRecords {
    records: RecordStream<DocumentRecord>,
}

impl DocumentRecords {
    /// Opens `input` with the text, the id, the header and the format that `columns` chooses.
    pub fn open(input: Input, columns: &Columns, title_column: Option<&str>) -> Result<Self> {
        let (skipped, columns) = (input.skipped(), columns.clone().without_labels());
        let needed = "`text`, or choose a column with --text-column";
        let key = KeyColumn::new(columns.header_names().chain(TEXT.iter().copied()), needed);
        let (mut reader, columns) =
            open_texts(input.into_lines()?, &columns, key, Unnamed::Refused)?;
        let mut collector = Collector {
            columns,
            title_column: title_column.map(str::to_owned),
            contexts: HashSet::new(),
            has_left_out_field: false,
        };
        let mut pending = Vec::new().into_iter();
        let records = RecordStream::new(skipped, move || {
            while pending.as_slice().is_empty() {
                let found = reader.next(|record| {
                    let mut found = Vec::new();
                    collector.collect(record, None, &mut found).map(|()| found)
                })?;
                let Some(found) = found else { return Ok(None) };
                pending = found.into_iter();
            }
            pending.next().transpose()
        });
        Ok(Self { records })
    }
}

impl_record_iterator!(DocumentRecords, DocumentRecord);

/// Finds the documents in a file's records.
struct Collector {
    columns: Columns,
    title_column: Option<String>,
    /// A 128-bit hash of each context that has been seen.
    contexts: HashSet<[u64; 2]>,
    has_left_out_field: bool,
}

impl Collector {
    /// Adds the document that `record` is, or those that it holds, as SQuAD's files and articles do.
    fn collect(
        &mut self,
        record: &Record<'_>,
        article: Option<&str>,
        found: &mut Vec<Result<DocumentRecord>>,
    ) -> Result<()> {
        let chosen = self.columns.text.as_deref().map(|choice| record.chosen(choice));
        let chosen = chosen.as_deref();
        let names = if chosen.is_some() { chosen.as_slice() } else { TEXT };
        if let Some(text) = first_filled(record, names)? {
            found.extend(self.document(record, &text, article)?.map(Ok));
        } else if let Some(list) = first_filled(record, &["paragraphs", "data"])?
            && list.is_list()
        {
            let title = self.title(record).and_then(|field| field.text().ok());
            for item in list.list()? {
                let result = Record::object(&item)
                    .and_then(|item| self.collect(&item, title.as_deref().or(article), found));
                found.extend(result.err().map(|error| Err(Error::in_record(error))));
            }
        } else if !record.names().eq(["header"]) {
            // MRQA's first line is a header. Any other record has an empty cell, a null or no such field.
            let text = record.require(&[record.first_of(names).unwrap_or(names[0])])?;
            found.extend(self.document(record, &text, article)?.map(Ok));
        }
        Ok(())
    }

    /// The document of `record`, unless it is a context that has been seen.
    fn document(
        &mut self,
        record: &Record<'_>,
        field: &FieldValue<'_>,
        article: Option<&str>,
    ) -> Result<Option<DocumentRecord>> {
        // What a table has as an empty cell, JSON and Parquet have as null.
        let is_title_alone = field.is_null() && self.title(record).is_some();
        let text = if is_title_alone { String::new() } else { record.as_written(field)? };
        let is_question = CONTEXT.contains(&field.path())
            && record.first_of(&["question", "query_text"]).is_some();
        let id_field = match &self.columns.id {
            Some(_) => record.id_field(&self.columns.id)?,
            // A field that is merely called `id` may hold anything.
            None => {
                first_filled(record, if is_question { CONTEXT_ID } else { ID })?.filter(is_scalar)
            }
        };
        let id = id_field.clone().map(id_text).transpose()?;
        if let (Some(choice), None) = (&self.title_column, article) {
            record.require(&[&record.chosen(choice)])?;
        }
        let title_field = self.title(record);
        let title = title_field.as_ref().map(FieldValue::text).transpose()?;
        let title = title.or(article.map(str::to_owned)).filter(|title| !title.trim().is_empty());
        if (is_question || record.has("qas")) && !self.contexts.insert(fingerprint(&text)) {
            return Ok(None);
        }
        let mut taken = vec![field.path(), "qas", "context_tokens"];
        taken.extend(id_field.iter().chain(&title_field).map(FieldValue::path));
        let fields = if is_question { Map::new() } else { self.other_fields(record, &taken) };
        Ok(Some(DocumentRecord { id, title, text, fields, line: record.line(), index: 0 }))
    }

    fn title<'a>(&self, record: &Record<'a>) -> Option<FieldValue<'a>> {
        let name = self.title_column.as_deref().map(|choice| record.chosen(choice));
        let field = record.filled(&[name.as_deref().unwrap_or("title")]).ok()?;
        field.filter(|field| name.is_some() || is_scalar(field))
    }

    fn other_fields(&mut self, record: &Record<'_>, taken: &[&str]) -> Map<String, Value> {
        let (mut fields, mut room) = (Map::new(), MAX_FIELDS_BYTES);
        for (name, field) in record.fields_but(taken) {
            if field.is_null() || field.is_empty_cell() {
                continue;
            }
            // Escapes and indentation make a file's spelling longer than compact JSON.
            let value = field.to_json(8 * room).filter(|value| depth(value) <= MAX_FIELD_DEPTH);
            let size = |value: &Value| name.len() + value.to_string().len() + r#""":,"#.len();
            if let Some((left, value)) =
                value.and_then(|it| Some((room.checked_sub(size(&it))?, it)))
            {
                room = left;
                fields.insert(name, value);
            } else if !std::mem::replace(&mut self.has_left_out_field, true) {
                log::warn!(
                    "{}: the field `{}` is not kept, nor is any that takes a record's other fields \
                     past 4 KiB of JSON or {MAX_FIELD_DEPTH} levels",
                    record.place(),
                    excerpt(&name)
                );
            }
        }
        fields
    }
}

/// The field with the earliest of `names` that is neither null nor an empty cell.
fn first_filled<'a>(record: &Record<'a>, names: &[&str]) -> Result<Option<FieldValue<'a>>> {
    names.iter().find_map(|name| record.filled(&[name]).transpose()).transpose()
}

fn is_scalar(field: &FieldValue<'_>) -> bool {
    !field.is_list() && !field.is_object()
}

fn id_text(field: FieldValue<'_>) -> Result<String> {
    let field = field.trimmed();
    Some(field.text()?)
        .filter(|id| id.len() <= MAX_ID_BYTES)
        .ok_or_else(|| field.invalid("an id of at most 1,024 bytes"))
}

fn fingerprint(text: &str) -> [u64; 2] {
    [0_u8, 1].map(|seed| {
        let mut hasher = DefaultHasher::new();
        (seed, text).hash(&mut hasher);
        hasher.finish()
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

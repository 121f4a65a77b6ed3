//! Records of any fields, such as a file of predictions.

use serde_json::{Map, Value};

use crate::error::Result;
use crate::input::Input;
use crate::limits::RECORD_BYTES;
use crate::records::format::{TextFormat, settled_format};
use crate::records::header::KeyColumn;
use crate::records::record::canonical_name;
use crate::records::stream::{RecordReader, RecordStream};

/// Each record of JSON Lines, of a JSON list or of a table that has one of the `keys`, with its line. A cell is a string.
pub fn read_objects(
    input: Input,
    keys: &[&str],
    needed: &'static str,
) -> Result<impl Iterator<Item = Result<(usize, Map<String, Value>)>> + use<>> {
    let mut lines = input.unhurried().into_lines()?;
    let format = settled_format(&mut lines, None)?.unwrap_or(TextFormat::Table);
    let reader = RecordReader::open(lines, format, &KeyColumn::new(keys.iter().copied(), needed))?;
    let records = RecordStream::of(reader, |record| {
        let fields = record.fields_but(&[]).into_iter().map(|(name, field)| {
            let value = field.to_json(RECORD_BYTES.most).ok_or_else(|| field.invalid("shorter"))?;
            Ok((canonical_name(&name), value))
        });
        Ok((record.line(), fields.collect::<Result<_>>()?))
    });
    Ok(records.map(|record| record.map(|(_, record)| record)))
}

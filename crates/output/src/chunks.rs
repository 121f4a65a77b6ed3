//! Reads texts a chunk at a time, so that memory stays flat and results come steadily.

use diptych_data::{TextRecord, TextRecords};
use diptych_pipeline::in_chunks;

use crate::error::Result;

/// The most records in a chunk.
pub const CHUNK_RECORDS: usize = 1024;

/// The records to take at a time: `most`, or one if somebody is typing them and waits for each result.
pub fn chunk_size(records: &TextRecords, most: usize) -> usize {
    if records.is_interactive() { 1 } else { most }
}

/// Calls `work` with each chunk of at most `most` records, and the number of records before it.
/// An empty input gives one empty chunk.
pub fn for_each_chunk(
    records: TextRecords,
    most: usize,
    mut work: impl FnMut(&[TextRecord], usize) -> Result<()>,
) -> Result<()> {
    let (name, most) =
        (records.file().unwrap_or("the input").to_owned(), chunk_size(&records, most));
    let size =
        |record: &TextRecord| record.text.len() + record.text_b.as_ref().map_or(0, String::len);
    for (first, chunk, reading) in in_chunks(records, most, size) {
        reading?;
        match (first, chunk.len()) {
            (0, 0) => log::warn!("{name} has no records"),
            (_, 0) => break,
            _ => {}
        }
        work(&chunk, first)?;
    }
    Ok(())
}

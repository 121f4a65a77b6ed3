//! Reads texts a chunk at a time, so that memory stays flat and results come steadily.

use diptych_data::{TextRecord, TextRecords};
use diptych_pipeline::CHUNK_BYTES;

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
    mut records: TextRecords,
    most: usize,
    mut work: impl FnMut(&[TextRecord], usize) -> Result<()>,
) -> Result<()> {
    let most = chunk_size(&records, most);
    let (mut chunk, mut bytes, mut done) = (Vec::new(), 0, 0);
    for record in &mut records {
        let record = record?;
        bytes += record.text.len() + record.text_b.as_ref().map_or(0, String::len);
        chunk.push(record);
        if chunk.len() >= most || bytes >= CHUNK_BYTES {
            work(&chunk, done)?;
            (bytes, done) = (0, done + chunk.len());
            chunk.clear();
        }
    }
    if done == 0 && chunk.is_empty() {
        log::warn!("{} has no records", records.file().unwrap_or("the input"));
    }
    if done == 0 || !chunk.is_empty() { work(&chunk, done) } else { Ok(()) }
}

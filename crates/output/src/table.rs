//! Named arrays with a row for each record, written to one file or split among several.

use std::io;
use std::path::PathBuf;

use flate2::Crc;

use crate::column::{Column, Record};
use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::escape::push_json_line;
use crate::file::OutputFile;
use crate::format::{Format, Syntax};
use crate::gzip;
use crate::tensor_file::{Rows, TensorFile};

/// The open files of a [`Destination`]. Each `write_` method fills them and gives them their
/// names, and calls its `on_progress` with the number of rows written so far. A failure leaves no file behind.
#[derive(Debug)]
#[must_use = "the files appear only once they are written"]
pub struct TableWriter {
    pub(crate) destination: Destination,
    shards: Vec<Shard>,
}

/// Consecutive rows of one shard, serialized. A format uses either the records or the tensors.
#[derive(Default)]
pub(crate) struct Piece {
    records: Vec<u8>,
    /// The checksum of the records before they were compressed.
    checksum: Crc,
    tensors: Vec<Rows>,
}

#[derive(Debug)]
struct Shard {
    file: OutputFile,
    checksum: Crc,
    tensors: TensorFile,
}

impl Destination {
    /// Starts the files, under hidden names.
    pub fn create(&self) -> Result<TableWriter> {
        let shard = |path: &PathBuf| {
            // Pieces arrive compressed, so the file does not compress them again.
            let mut file = OutputFile::create_as(path, false)?;
            if let Format::Records { is_gzipped: true, .. } = self.format {
                file.write_with(|writer| writer.write_all(&gzip::HEADER))?;
            }
            Ok(Shard { file, checksum: Crc::new(), tensors: TensorFile::default() })
        };
        let shards = self.paths().iter().map(shard).collect::<Result<_>>()?;
        Ok(TableWriter { destination: self.clone(), shards })
    }

    /// A piece for each shard, of rows that start at `first_row`. Row `n` of the table goes to shard `n % shards`.
    /// This is most of the work of writing, and any thread can do it.
    pub(crate) fn serialize(&self, columns: &[Column], first_row: usize) -> Result<Vec<Piece>> {
        self.check_array_count(columns.len())?;
        let (count, shards) = (columns.first().map_or(0, Column::rows), self.paths().len());
        let piece = |(shard, path): (usize, &PathBuf)| {
            let first = (shard + shards - first_row % shards) % shards;
            let rows = Vec::from_iter((first..count).step_by(shards));
            Piece::new(self.format, columns, &rows).map_err(Error::write(path))
        };
        self.paths().iter().enumerate().map(piece).collect()
    }
}

impl Piece {
    fn new(format: Format, columns: &[Column], rows: &[usize]) -> io::Result<Self> {
        let mut piece = Self::default();
        let Format::Records { syntax, is_gzipped } = format else {
            piece.tensors.extend(columns.iter().filter_map(|column| Rows::of(column, rows)));
            return Ok(piece);
        };
        for record in rows.iter().map(|&row| Record { columns, row }) {
            match syntax {
                Syntax::JsonLines => push_json_line(&mut piece.records, &record)?,
                Syntax::TfRecord => record.example().write(&mut piece.records),
            }
        }
        if is_gzipped && !rows.is_empty() {
            (piece.records, piece.checksum) = gzip::compress(&piece.records)?;
        }
        Ok(piece)
    }
}

impl TableWriter {
    pub(crate) fn append(&mut self, pieces: Vec<Piece>) -> Result<()> {
        for (Shard { file, checksum, tensors }, piece) in self.shards.iter_mut().zip(pieces) {
            checksum.combine(&piece.checksum);
            file.write_with(|writer| writer.write_all(&piece.records))?;
            piece.tensors.into_iter().try_for_each(|rows| tensors.append(rows, &file.path))?;
        }
        Ok(())
    }

    /// No shard takes its name until all have been written.
    pub(crate) fn finish(mut self) -> Result<()> {
        for Shard { file, checksum, tensors } in &mut self.shards {
            file.write_with(|writer| {
                match self.destination.format {
                    Format::Tensors(container) => {
                        std::mem::take(tensors).write(container, writer)?
                    }
                    Format::Records { is_gzipped: true, .. } => {
                        writer.write_all(&gzip::trailer(checksum))?
                    }
                    Format::Records { .. } => {}
                }
                writer.flush()
            })?;
        }
        self.shards.into_iter().try_for_each(|shard| shard.file.finish())
    }
}

//! Named arrays with a row per record, written to one file or dealt among several.

use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Crc;

use super::column::{Column, Record};
use super::format::{Format, Syntax};
use super::tensor_file::{Rows, TensorFile};
use super::{Output, gzip};
use crate::terminal;

/// Turns rows into each shard's bytes. That is most of the work of writing, and any thread can do it.
#[derive(Clone, Copy)]
pub struct Serializer {
    format: Format,
    shards: usize,
}

/// Some rows of one shard.
pub enum Piece {
    /// With the checksum of what they hold, if they are compressed.
    Bytes(Vec<u8>, Option<Crc>),
    Tensors(Vec<Rows>),
}

impl Serializer {
    /// Row `n` of the whole table goes to shard `n % shards`. These rows start at `first_row`.
    pub fn pieces(self, columns: &[Column], first_row: usize) -> Result<Vec<Piece>> {
        let count = columns.first().map_or(0, Column::rows);
        let piece = |shard: usize| {
            let first = (shard + self.shards - first_row % self.shards) % self.shards;
            let rows = (first..count).step_by(self.shards);
            let Format::Records { syntax, is_gzipped } = self.format else {
                return Ok(Piece::Tensors(
                    columns.iter().filter_map(|column| Rows::of(column, rows.clone())).collect(),
                ));
            };
            let mut bytes = Vec::new();
            for record in rows.map(|row| Record { columns, row }) {
                match syntax {
                    Syntax::JsonLines => terminal::push_json_line(&mut bytes, &record)?,
                    Syntax::TfRecord => record.example().write(&mut bytes),
                }
            }
            if !is_gzipped || bytes.is_empty() {
                return Ok(Piece::Bytes(bytes, None));
            }
            let (bytes, checksum) = gzip::compress(&bytes)?;
            Ok(Piece::Bytes(bytes, Some(checksum)))
        };
        (0..self.shards).map(piece).collect()
    }
}

pub struct Table {
    format: Format,
    shards: Vec<Shard>,
}

struct Shard {
    output: Output,
    tensors: Option<TensorFile>,
    checksum: Option<Crc>,
}

impl Table {
    /// A table in these files, or on standard output if there are none.
    pub fn create(paths: &[PathBuf], format: Format) -> Result<Self> {
        let shards = match paths {
            [] => vec![Shard::create(None, format)?],
            _ => {
                paths.iter().map(|path| Shard::create(Some(path), format)).collect::<Result<_>>()?
            }
        };
        Ok(Self { format, shards })
    }

    pub fn is_terminal(&self) -> bool {
        self.shards[0].output.is_terminal()
    }

    pub fn serializer(&self) -> Serializer {
        Serializer { format: self.format, shards: self.shards.len() }
    }

    pub fn append(&mut self, pieces: Vec<Piece>) -> Result<()> {
        self.shards.iter_mut().zip(pieces).try_for_each(|(shard, piece)| shard.append(piece))
    }

    /// No shard takes its name until all have been written.
    pub fn finish(mut self) -> Result<()> {
        self.shards.iter_mut().try_for_each(Shard::end)?;
        self.shards.into_iter().try_for_each(|shard| shard.output.finish())
    }
}

impl Shard {
    fn create(path: Option<&Path>, format: Format) -> Result<Self> {
        let mut shard = Self { output: Output::create(path)?, tensors: None, checksum: None };
        match (format, path) {
            (Format::Tensors(container), Some(path)) => {
                shard.tensors = Some(TensorFile::new(container, path))
            }
            (Format::Records { is_gzipped: true, .. }, _) => {
                shard.output.bytes(&gzip::HEADER)?;
                shard.checksum = Some(Crc::new());
            }
            _ => {}
        }
        Ok(shard)
    }

    fn append(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Bytes(bytes, checksum) => {
                if let (Some(whole), Some(part)) = (&mut self.checksum, checksum) {
                    whole.combine(&part);
                }
                self.output.bytes(&bytes)
            }
            Piece::Tensors(columns) => self
                .tensors
                .as_mut()
                .map_or(Ok(()), |file| columns.into_iter().try_for_each(|rows| file.append(rows))),
        }
    }

    fn end(&mut self) -> Result<()> {
        if let Some(tensors) = self.tensors.take() {
            self.output.write_with(|writer| tensors.write(writer))?;
        } else if let Some(checksum) = &self.checksum {
            self.output.bytes(&gzip::trailer(checksum))?;
        }
        self.output.write_with(|writer| writer.flush())
    }
}

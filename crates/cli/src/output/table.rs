//! Named arrays with a row per record, written in the format that the file's name asks for.

use std::path::Path;

use anyhow::Result;
use diptych::ndarray::{ArrayView, ArrayViewD, Axis, Dimension, Slice};
use serde::{Serialize, Serializer};

use super::Output;
use super::tensor_file::{Container, Element, TensorFile};
use crate::failure::Usage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Tensors(Container),
}

impl Format {
    /// The format of the file `path`, which is to hold `arrays` arrays.
    pub fn of(path: Option<&Path>, arrays: usize) -> Result<Self, Usage> {
        let Some(path) = path else { return Ok(Self::JsonLines) };
        let refuse = |problem: &str| Err(Usage(format!("{}: {problem}", path.display())));
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "" | "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "npy" if arrays > 1 => refuse(&format!(
                "a .npy file holds one array, not {arrays}\nhelp: write a .npz or .safetensors file"
            )),
            "npy" => Ok(Self::Tensors(Container::Npy)),
            "npz" => Ok(Self::Tensors(Container::Npz)),
            "safetensors" => Ok(Self::Tensors(Container::Safetensors)),
            _ => refuse(
                "the name gives no known format\nhelp: end it with .jsonl, .npy, .npz or .safetensors",
            ),
        }
    }

    pub fn holds_several_tensors(self) -> bool {
        matches!(self, Self::Tensors(Container::Npz | Container::Safetensors))
    }
}

/// One array for a chunk of records, whose first axis is the record.
pub struct Column<'a, T> {
    name: &'a str,
    values: ArrayViewD<'a, T>,
    unpadded: Option<(Axis, &'a [usize])>,
}

impl<'a, T> Column<'a, T> {
    pub fn new(name: &'a str, values: ArrayView<'a, T, impl Dimension>) -> Self {
        Self { name, values: values.into_dyn(), unpadded: None }
    }

    /// In JSON, cuts an `axis` of each record's value to that record's length. Tensor files keep the padding.
    pub fn unpadded(self, axis: Axis, lengths: &'a [usize]) -> Self {
        Self { unpadded: Some((axis, lengths)), ..self }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.values.iter()
    }

    fn record(&self, row: usize) -> Nested<'_, T> {
        let mut values = self.values.index_axis(Axis(0), row);
        if let Some((axis, lengths)) = self.unpadded {
            values.slice_axis_inplace(axis, Slice::from(..lengths[row]));
        }
        Nested(values)
    }
}

pub struct Table {
    output: Output,
    tensors: Option<TensorFile>,
}

impl Table {
    pub fn create(path: Option<&Path>, format: Format) -> Result<Self> {
        let tensors = match (format, path) {
            (Format::Tensors(container), Some(path)) => Some(TensorFile::new(container, path)),
            _ => None,
        };
        Ok(Self { output: Output::create(path)?, tensors })
    }

    pub fn is_terminal(&self) -> bool {
        self.output.is_terminal()
    }

    pub fn append<T: Element + Serialize>(&mut self, columns: &[Column<T>]) -> Result<()> {
        if let Some(tensors) = &mut self.tensors {
            return columns
                .iter()
                .try_for_each(|column| tensors.append(column.name, &column.values));
        }
        let rows = columns.first().map_or(0, |column| column.values.len_of(Axis(0)));
        self.output.json_lines((0..rows).map(|row| JsonRecord { columns, row }))
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(tensors) = self.tensors {
            self.output.write_with(|writer| tensors.write(writer))?;
        }
        self.output.finish()
    }
}

struct JsonRecord<'a, 'b, T> {
    columns: &'a [Column<'b, T>],
    row: usize,
}

impl<T: Serialize> Serialize for JsonRecord<'_, '_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.columns.iter().map(|column| (column.name, column.record(self.row))))
    }
}

/// An array as lists within lists.
struct Nested<'a, T>(ArrayViewD<'a, T>);

impl<T: Serialize> Serialize for Nested<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.ndim() {
            0 | 1 => serializer.collect_seq(&self.0),
            _ => serializer.collect_seq(self.0.outer_iter().map(Nested)),
        }
    }
}

//! Writes `.npy`, `.npz` and `.safetensors` files that may be larger than memory.
//!
//! Each format states its shapes first, and we know the number of records last, so values wait in unnamed files.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use diptych::ndarray::ArrayViewD;
use serde_json::{Map, Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::column::{Column, Values, flat};
use super::write_error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Npy,
    Npz,
    Safetensors,
}

/// What a format's header says of a tensor.
struct Description {
    name: String,
    numpy_type: &'static str,
    safetensors_type: &'static str,
    shape: Vec<usize>,
}

/// Some rows of a tensor.
pub struct Rows {
    description: Description,
    bytes: Vec<u8>,
}

impl Rows {
    /// Those `rows` of a column of numbers.
    pub fn of(column: &Column, rows: impl ExactSizeIterator<Item = usize>) -> Option<Self> {
        let count = rows.len();
        let (numpy_type, safetensors_type, shape, bytes) = match &column.values {
            Values::Ints(values) => {
                ("<i4", "I32", values.shape(), gather(values, rows, i32::to_le_bytes))
            }
            Values::Floats(values) => {
                ("<f4", "F32", values.shape(), gather(values, rows, f32::to_le_bytes))
            }
            Values::Texts(_) => return None,
        };
        let (name, shape) = (column.name.to_owned(), [&[count], &shape[1..]].concat());
        Some(Self { description: Description { name, numpy_type, safetensors_type, shape }, bytes })
    }
}

fn gather<T: Copy>(
    values: &ArrayViewD<T>,
    rows: impl Iterator<Item = usize>,
    to_bytes: impl Fn(T) -> [u8; 4],
) -> Vec<u8> {
    Vec::from_iter(rows.flat_map(|row| flat(values, row)).map(to_bytes)).into_flattened()
}

pub struct TensorFile {
    container: Container,
    path: PathBuf,
    tensors: Vec<Tensor>,
}

struct Tensor {
    description: Description,
    values: File,
}

impl TensorFile {
    pub fn new(container: Container, path: &Path) -> Self {
        Self { container, path: path.to_owned(), tensors: Vec::new() }
    }

    /// Extends a tensor along its first axis.
    pub fn append(&mut self, Rows { description, bytes }: Rows) -> Result<()> {
        let failed = |cause| write_error(&self.path, cause);
        let Some(tensor) =
            self.tensors.iter_mut().find(|tensor| tensor.description.name == description.name)
        else {
            // Beside the destination, because the system's temporary folder is often held in memory.
            let values = tempfile::tempfile_in(self.path.with_file_name("."))
                .or_else(|_| tempfile::tempfile());
            let mut values = values.map_err(failed)?;
            values.write_all(&bytes).map_err(failed)?;
            self.tensors.push(Tensor { description, values });
            return Ok(());
        };
        let (Description { name, shape, .. }, whole) = (description, &mut tensor.description.shape);
        if whole[1..] != shape[1..] {
            bail!(
                "{name} is {:?} for some records and {:?} for others\nhelp: write it as .jsonl",
                &whole[1..],
                &shape[1..]
            );
        }
        whole[0] += shape[0];
        tensor.values.write_all(&bytes).map_err(failed)
    }

    pub fn write(mut self, writer: &mut dyn Write) -> io::Result<()> {
        match self.container {
            Container::Npy => {
                self.tensors.iter_mut().try_for_each(|tensor| tensor.write_npy(writer))
            }
            Container::Npz => {
                let mut archive = ZipWriter::new_stream(writer);
                let stored = SimpleFileOptions::DEFAULT
                    .compression_method(CompressionMethod::Stored)
                    .large_file(true);
                for tensor in &mut self.tensors {
                    archive.start_file(format!("{}.npy", tensor.description.name), stored)?;
                    tensor.write_npy(&mut archive)?;
                }
                archive.finish()?.flush()
            }
            Container::Safetensors => {
                writer.write_all(&safetensors_header(&self.tensors))?;
                self.tensors.iter_mut().try_for_each(|tensor| tensor.write_values(writer))
            }
        }
    }
}

impl Tensor {
    fn write_npy(&mut self, writer: &mut dyn Write) -> io::Result<()> {
        const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
        let axes: String = self.description.shape.iter().map(|size| format!("{size}, ")).collect();
        let header = format!(
            "{{'descr': '{}', 'fortran_order': False, 'shape': ({axes})}}",
            self.description.numpy_type
        );
        // Spaces and a line end bring the values to a multiple of 64 bytes.
        let preamble = MAGIC.len() + size_of::<u16>();
        let length = (preamble + header.len() + 1).next_multiple_of(64) - preamble;
        writer.write_all(MAGIC)?;
        writer.write_all(&(length as u16).to_le_bytes())?;
        writeln!(writer, "{header:0$}", length - 1)?;
        self.write_values(writer)
    }

    fn write_values(&mut self, writer: &mut dyn Write) -> io::Result<()> {
        self.values.rewind()?;
        io::copy(&mut self.values, writer).map(drop)
    }
}

fn safetensors_header(tensors: &[Tensor]) -> Vec<u8> {
    let mut entries = Map::new();
    let mut start = 0;
    for Description { name, safetensors_type, shape, .. } in
        tensors.iter().map(|tensor| &tensor.description)
    {
        let end = start + 4 * shape.iter().product::<usize>();
        entries.insert(
            name.clone(),
            json!({"dtype": safetensors_type, "shape": shape, "data_offsets": [start, end]}),
        );
        start = end;
    }
    let mut header = Value::from(entries).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    [&(header.len() as u64).to_le_bytes(), &header[..]].concat()
}

//! Writes `.npy`, `.npz` and `.safetensors` files that may be larger than memory.
//!
//! Each format states its shapes first, and we know the number of records last, so values wait in unnamed files.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use diptych::ndarray::ArrayViewD;
use serde_json::{Map, Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::write_error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Npy,
    Npz,
    Safetensors,
}

pub trait Element: Copy {
    const NUMPY_TYPE: &str;
    const SAFETENSORS_TYPE: &str;
    fn to_le_bytes(self) -> [u8; 4];
}

impl Element for f32 {
    const NUMPY_TYPE: &str = "<f4";
    const SAFETENSORS_TYPE: &str = "F32";
    fn to_le_bytes(self) -> [u8; 4] {
        f32::to_le_bytes(self)
    }
}

impl Element for i32 {
    const NUMPY_TYPE: &str = "<i4";
    const SAFETENSORS_TYPE: &str = "I32";
    fn to_le_bytes(self) -> [u8; 4] {
        i32::to_le_bytes(self)
    }
}

pub struct TensorFile {
    container: Container,
    path: PathBuf,
    tensors: Vec<Tensor>,
}

struct Tensor {
    name: String,
    numpy_type: &'static str,
    safetensors_type: &'static str,
    shape: Vec<usize>,
    values: File,
}

impl TensorFile {
    pub fn new(container: Container, path: &Path) -> Self {
        Self { container, path: path.to_owned(), tensors: Vec::new() }
    }

    /// Extends the tensor `name` along its first axis.
    pub fn append<T: Element>(&mut self, name: &str, values: &ArrayViewD<T>) -> Result<()> {
        let mut append = || {
            let index = self
                .tensors
                .iter()
                .position(|tensor| tensor.name == name)
                .unwrap_or(self.tensors.len());
            if index == self.tensors.len() {
                self.tensors.push(Tensor {
                    name: name.to_owned(),
                    numpy_type: T::NUMPY_TYPE,
                    safetensors_type: T::SAFETENSORS_TYPE,
                    shape: [&[0], &values.shape()[1..]].concat(),
                    // Beside the destination, because the system's temporary folder is often held in memory.
                    values: tempfile::tempfile_in(self.path.with_file_name("."))
                        .or_else(|_| tempfile::tempfile())?,
                });
            }
            let tensor = &mut self.tensors[index];
            tensor.shape[0] += values.shape()[0];
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            tensor.values.write_all(&bytes)
        };
        append().map_err(|cause| write_error(&self.path, cause))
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
                    archive.start_file(format!("{}.npy", tensor.name), stored)?;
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
        let axes: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let header = format!(
            "{{'descr': '{}', 'fortran_order': False, 'shape': ({axes})}}",
            self.numpy_type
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
    for Tensor { name, safetensors_type, shape, .. } in tensors {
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

//! Writes a checkpoint of one shard, holding one tensor at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use prost::Message;

use super::layout::{index_path, shard_path, string_checksums};
use super::messages::{self, BundleEntry, Header};
use super::object_graph::OBJECT_GRAPH_KEY;
use super::{TrackableObjectGraph, table_writer};
use crate::checksum::masked_crc32c;
use crate::saved_model::{DataType, TensorShapeProto, VersionDef};

const _: () = assert!(cfg!(target_endian = "little"), "values are copied as little-endian bytes");

/// Takes tensors in any order. The same calls give the same bytes.
#[derive(Debug)]
#[must_use = "the checkpoint has no index until `finish`"]
pub struct CheckpointWriter {
    prefix: PathBuf,
    data: BufWriter<File>,
    offset: u64,
    entries: BTreeMap<String, Vec<u8>>,
}

impl CheckpointWriter {
    /// Starts the checkpoint `prefix`, such as `model/variables/variables`, making its folder if need be.
    pub fn create(prefix: &Path) -> io::Result<Self> {
        prefix.parent().map_or(Ok(()), fs::create_dir_all)?;
        let data = BufWriter::new(File::create(shard_path(prefix, 0, 1))?);
        let version = Some(VersionDef { producer: messages::VERSION, min_consumer: 0 });
        let header = Header { num_shards: 1, endianness: 0, version };
        let entries = BTreeMap::from([(String::new(), header.encode_to_vec())]);
        Ok(Self { prefix: prefix.to_owned(), data, offset: 0, entries })
    }

    /// Adds a tensor, from its row-major values.
    pub fn add_f32(&mut self, key: &str, shape: &[usize], values: &[f32]) -> io::Result<()> {
        if crate::element::count(shape) != Some(values.len()) {
            return Err(invalid(format!(
                "{key} has {} values for the shape {shape:?}",
                values.len()
            )));
        }
        let bytes = bytemuck::cast_slice(values);
        self.add(key, DataType::Float, shape, bytes, masked_crc32c(bytes))
    }

    /// Adds a scalar that is true or false.
    pub fn add_bool(&mut self, key: &str, value: bool) -> io::Result<()> {
        let bytes = [u8::from(value)];
        self.add(key, DataType::Bool, &[], &bytes, masked_crc32c(&bytes))
    }

    /// Adds a scalar string.
    pub fn add_string(&mut self, key: &str, value: &[u8]) -> io::Result<()> {
        u32::try_from(value.len()).map_err(|_| invalid(format!("{key} is longer than 4 GiB")))?;
        let (of_length, of_all) = string_checksums(value);
        let bytes =
            [&table_writer::varints(&[value.len()])[..], &of_length.to_le_bytes(), value].concat();
        self.add(key, DataType::String, &[], &bytes, of_all)
    }

    /// Adds the graph by which TF2 matches the tensors to objects.
    pub fn add_object_graph(&mut self, graph: &TrackableObjectGraph) -> io::Result<()> {
        self.add_string(OBJECT_GRAPH_KEY, &graph.encode_to_vec())
    }

    /// Writes the index, and flushes both files to the disk.
    pub fn finish(mut self) -> io::Result<()> {
        self.data.flush()?;
        self.data.get_ref().sync_all()?;
        let mut index = File::create(index_path(&self.prefix))?;
        index.write_all(&table_writer::encode(&self.entries))?;
        index.sync_all()
    }

    fn add(
        &mut self,
        key: &str,
        dtype: DataType,
        shape: &[usize],
        bytes: &[u8],
        crc32c: u32,
    ) -> io::Result<()> {
        if self.entries.contains_key(key) {
            return Err(invalid(format!("the key {key:?} is taken")));
        }
        self.data.write_all(bytes)?;
        let sizes = Vec::from_iter(shape.iter().map(|&size| size as i64));
        let (dtype, shape) = (dtype.into(), Some(TensorShapeProto::new(&sizes)));
        let (offset, size) = (self.offset, bytes.len() as u64);
        let entry =
            BundleEntry { dtype, shape, shard_id: 0, offset, size, crc32c, slices: Vec::new() };
        self.entries.insert(key.to_owned(), entry.encode_to_vec());
        self.offset += size;
        Ok(())
    }
}

fn invalid(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}

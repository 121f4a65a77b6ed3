//! Reads a checkpoint piece by piece, and checks each tensor against its checksum.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::encoding::decode_varint;

use super::layout::{index_path, shard_path, string_checksums};
use super::messages::{self, BundleEntry, Header};
use super::object_graph::OBJECT_GRAPH_KEY;
use super::{TrackableObjectGraph, table};
use crate::input::{Input, read_limited};
use crate::saved_model::DataType;
use crate::{ElementType, ReadError, checksum, element};

const MAX_SHARDS: usize = 4096;
/// The object graph is the longest string. That of BERT-Large has 0.3 MB.
const MAX_STRING_BYTES: u64 = 4 << 20;
/// What an entry's message may have. A shape takes a few bytes for each axis, and a partition for each slice.
const MAX_ENTRY_BYTES: usize = 1 << 16;

/// A checkpoint whose index has been read and verified. Its shards are opened as they are needed.
#[derive(Debug)]
pub struct Checkpoint {
    prefix: PathBuf,
    shard_count: usize,
    entries: BTreeMap<String, Entry>,
}

/// What the index says of one tensor.
#[derive(Debug)]
pub struct Entry {
    shape: Vec<usize>,
    stored: BundleEntry,
}

impl Entry {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its values.
    pub fn element_type(&self) -> ElementType {
        self.stored.element_type()
    }

    fn parse(value: &[u8], shard_count: usize) -> Option<Self> {
        let mut stored =
            (value.len() <= MAX_ENTRY_BYTES).then(|| BundleEntry::decode(value))?.ok()?;
        let sizes = stored.shape.take().unwrap_or_default().sizes().into_iter();
        let shape: Vec<usize> = sizes.map(usize::try_from).collect::<Result<_, _>>().ok()?;
        let count = element::count(&shape)?;
        let fills_its_shape = match stored.element_type().width() {
            Some(width) if stored.slices.is_empty() => {
                count.checked_mul(width)? as u64 == stored.size
            }
            _ => true,
        };
        (fills_its_shape && (stored.shard_id as usize) < shard_count)
            .then_some(Self { shape, stored })
    }
}

impl Checkpoint {
    /// Reads the index of the checkpoint `prefix`.
    pub fn open(prefix: &Path) -> Result<Self, ReadError> {
        let path = index_path(prefix);
        let damaged = |problem: &str| ReadError::damaged(&path, problem);
        let index = read_limited(&path, table::MAX_INDEX_BYTES as u64)?;
        let mut table = table::read(&index).map_err(damaged)?.into_iter();

        let header = table.next().filter(|(key, _)| key.is_empty());
        let header = header.and_then(|(_, value)| Header::decode(&value[..]).ok());
        let header = header.ok_or_else(|| damaged("it has no header"))?;
        if header.endianness != 0
            || header.version.is_some_and(|version| version.min_consumer > messages::VERSION)
        {
            return Err(ReadError::unsupported(
                &path,
                "a big-endian checkpoint, or one of a later format,",
                SAVE_AGAIN,
            ));
        }
        let shard_count = usize::try_from(header.num_shards)
            .ok()
            .filter(|count| (1..=MAX_SHARDS).contains(count));
        let shard_count = shard_count
            .ok_or_else(|| damaged(&format!("it claims {} shards", header.num_shards)))?;

        let mut entries = BTreeMap::new();
        // The slices of a partitioned variable have binary keys that begin with a zero.
        for (key, value) in table.filter(|(key, _)| !key.starts_with(&[0])) {
            let key = String::from_utf8(key).map_err(|_| damaged("a key is not UTF-8"))?;
            let entry = Entry::parse(&value, shard_count);
            let entry =
                entry.ok_or_else(|| damaged(&format!("the entry of {key:?} makes no sense")))?;
            entries.insert(key, entry);
        }
        Ok(Self { prefix: prefix.to_owned(), shard_count, entries })
    }

    /// The file of the index.
    pub fn index_path(&self) -> PathBuf {
        index_path(&self.prefix)
    }

    /// The files that hold the values.
    pub fn shard_paths(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.shard_count).map(|shard| shard_path(&self.prefix, shard, self.shard_count))
    }

    /// Every tensor, sorted by key.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry))
    }

    /// The tensor `key`, which must be there.
    pub fn entry(&self, key: &str) -> Result<&Entry, ReadError> {
        self.entries
            .get(key)
            .ok_or_else(|| ReadError::damaged(&self.index_path(), format!("it has no {key:?}")))
    }

    /// Hands `sink` the bytes of a numeric tensor, in pieces of whole values. Damage is found only after the last piece.
    pub fn read<E: From<ReadError>>(
        &self,
        key: &str,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut shard, stored) = self.locate(key)?;
        let mut crc = 0;
        shard.stream(stored.offset, stored.size, |piece| {
            crc = crc32c::crc32c_append(crc, piece);
            sink(piece)
        })?;
        if checksum::mask(crc) != stored.crc32c {
            return Err(mismatch(&shard, key).into());
        }
        Ok(())
    }

    /// The value of a scalar that is true or false.
    pub fn read_bool(&self, key: &str) -> Result<bool, ReadError> {
        self.expect_scalar(key, DataType::Bool, 1, "true or false")?;
        let mut value = false;
        self.read(key, |bytes| {
            value = bytes != [0];
            Ok::<_, ReadError>(())
        })?;
        Ok(value)
    }

    /// The value of a scalar string of at most 4 MiB.
    pub fn read_string(&self, key: &str) -> Result<Vec<u8>, ReadError> {
        self.expect_scalar(key, DataType::String, MAX_STRING_BYTES, "a string of at most 4 MiB")?;
        let (mut shard, stored) = self.locate(key)?;
        let bytes = shard.read(stored.offset, stored.size)?;
        let mut rest = &bytes[..];
        match (decode_varint(&mut rest), rest.split_first_chunk()) {
            (Ok(length), Some((of_length, value)))
                if length == value.len() as u64
                    && string_checksums(value)
                        == (u32::from_le_bytes(*of_length), stored.crc32c) =>
            {
                Ok(value.to_vec())
            }
            _ => Err(mismatch(&shard, key)),
        }
    }

    /// The objects that the tensors belong to. A TF1 checkpoint has none: its keys are the variables' names.
    pub fn object_graph(&self) -> Result<Option<TrackableObjectGraph>, ReadError> {
        if !self.entries.contains_key(OBJECT_GRAPH_KEY) {
            return Ok(None);
        }
        let graph = TrackableObjectGraph::decode(&self.read_string(OBJECT_GRAPH_KEY)?[..]);
        graph.map(Some).map_err(|cause| {
            ReadError::damaged(&self.index_path(), format!("its object graph: {cause}"))
        })
    }

    fn expect_scalar(
        &self,
        key: &str,
        dtype: DataType,
        max_bytes: u64,
        wanted: &str,
    ) -> Result<(), ReadError> {
        let Entry { shape, stored } = self.entry(key)?;
        if stored.dtype() != dtype || !shape.is_empty() || !(1..=max_bytes).contains(&stored.size) {
            return Err(ReadError::damaged(&self.index_path(), format!("{key:?} is not {wanted}")));
        }
        Ok(())
    }

    fn locate(&self, key: &str) -> Result<(Input, &BundleEntry), ReadError> {
        let stored = &self.entry(key)?.stored;
        if !stored.slices.is_empty() {
            let what = format!("the partitioned variable {key:?}");
            return Err(ReadError::unsupported(&self.index_path(), what, SAVE_AGAIN));
        }
        Ok((
            Input::open(&shard_path(&self.prefix, stored.shard_id as usize, self.shard_count))?,
            stored,
        ))
    }
}

const SAVE_AGAIN: &str = "restore it in TensorFlow, and save it again from plain variables";

fn mismatch(shard: &Input, key: &str) -> ReadError {
    ReadError::damaged(shard.path(), format!("{key:?} does not match its checksum"))
}

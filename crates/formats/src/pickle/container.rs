//! The two layouts in which `torch.save` puts a pickle and its storages in one file.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::BufReader;

use zip::{CompressionMethod, ZipArchive};

use super::state_dict::StateDict;
use super::value::SAVE_STATE_DICT;
use super::{Tensor, machine};
use crate::ReadError;
use crate::input::Input;

/// The limit on a pickle. BERT-Large's has 0.1 MB.
const MAX_PICKLE_BYTES: u64 = 8 << 20;
/// The number that the old layout's first pickle holds.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Where a record's bytes are in the file.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub start: u64,
    pub length: u64,
    /// Their CRC-32, until it has been checked. The old layout has none.
    unchecked: Cell<Option<u32>>,
}

impl Extent {
    pub fn verify(&self, input: &mut Input, name: &str) -> Result<(), ReadError> {
        let Some(expected) = self.unchecked.get() else { return Ok(()) };
        let mut hasher = crc32fast::Hasher::new();
        input.stream(self.start, self.length, |piece| {
            hasher.update(piece);
            Ok::<_, ReadError>(())
        })?;
        if hasher.finalize() != expected {
            return Err(ReadError::damaged(
                input.path(),
                format!("{name:?} does not match its checksum"),
            ));
        }
        self.unchecked.set(None);
        Ok(())
    }
}

/// The tensors, and the place of each storage by its number.
type Contents = (BTreeMap<String, Tensor>, Vec<Extent>);

pub(super) fn read(input: &mut Input) -> Result<Contents, ReadError> {
    if input.starts_with(b"PK\x03\x04")? { read_zip(input) } else { read_legacy(input) }
}

/// One folder of any name, with `data.pkl` and with `data/KEY` for each storage.
fn read_zip(input: &mut Input) -> Result<Contents, ReadError> {
    let records = zip_records(input)?;
    let path = input.path().to_owned();
    let mut small_record = |name: &str| {
        let Some(record) = records.get(name) else { return Ok(None) };
        if record.length > MAX_PICKLE_BYTES {
            return Err(ReadError::unsupported(
                &path,
                format!("a {name} of more than 8 MiB"),
                SAVE_STATE_DICT,
            ));
        }
        record.verify(input, name)?;
        input.read(record.start, record.length).map(Some)
    };
    if small_record("byteorder")?.is_some_and(|order| order != b"little") {
        return Err(big_endian(input));
    }
    let bytes =
        small_record("data.pkl")?.ok_or_else(|| ReadError::damaged(&path, "it has no data.pkl"))?;
    let state = machine::load(&mut &bytes[..]).and_then(|pickle| StateDict::of(&pickle));
    place(input, state.map_err(|fault| fault.in_file(&path))?, |key| {
        records.get(&format!("data/{key}"))
    })
}

/// Each record, by its name within the folder.
fn zip_records(input: &Input) -> Result<BTreeMap<String, Extent>, ReadError> {
    let damaged = |cause| ReadError::damaged(input.path(), format!("it may be cut short: {cause}"));
    let mut zip = ZipArchive::new(BufReader::new(input.file())).map_err(damaged)?;
    let mut records = BTreeMap::new();
    for index in 0..zip.len() {
        let record = zip.by_index_raw(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(record.name_raw());
        let (Some((_, name)), Some(start)) = (name.split_once('/'), record.data_start()) else {
            continue;
        };
        if record.compression() != CompressionMethod::Stored {
            let what = "a compressed record, which `torch.save` never writes,";
            return Err(ReadError::unsupported(input.path(), what, SAVE_STATE_DICT));
        }
        input.check(start, record.size())?;
        // PyTorch can be told to compute no checksums, and then writes zeros.
        let unchecked = Cell::new(Some(record.crc32()).filter(|&crc| crc != 0));
        records.insert(name.to_owned(), Extent { start, length: record.size(), unchecked });
    }
    Ok(records)
}

/// Five pickles: a magic number, a version, facts about the system, the object, and the keys of its storages. Each
/// storage follows in that order, after its number of values.
fn read_legacy(input: &mut Input) -> Result<Contents, ReadError> {
    let path = input.path().to_owned();
    let head = input.read(0, input.size().min(MAX_PICKLE_BYTES))?;
    if !head.windows(MAGIC.len()).take(12).any(|window| window == MAGIC) {
        return Err(ReadError::damaged(&path, "it does not begin as a PyTorch checkpoint does"));
    }
    let mut rest = &head[..];
    let mut next = || machine::load(&mut rest).map_err(|fault| fault.in_file(&path));
    let (_magic, _version, system, object, keys) = (next()?, next()?, next()?, next()?, next()?);
    let says_big = |&[key, value]: &[usize; 2]| {
        system.text(key) == Some("little_endian") && system.size(value) == Some(0)
    };
    if system.items(system.root).unwrap_or_default().iter().any(says_big) {
        return Err(big_endian(input));
    }

    let state = StateDict::of(&object).map_err(|fault| fault.in_file(&path))?;
    let mut extents = BTreeMap::new();
    let mut end = (head.len() - rest.len()) as u64;
    for &key in keys.sequence(keys.root).unwrap_or_default() {
        let storage = keys.text(key).and_then(|key| state.storages.get_key_value(key));
        let (&key, storage) = storage.ok_or_else(|| {
            ReadError::unsupported(
                &path,
                "a storage outside the dictionary of tensors",
                SAVE_STATE_DICT,
            )
        })?;
        let count =
            input.read(end, 8)?.iter().rfold(0, |count, &byte| count << 8 | u64::from(byte));
        let (start, length) = (end + 8, count.saturating_mul(storage.width as u64));
        input.check(start, length)?;
        extents.insert(key, Extent { start, length, unchecked: Cell::new(None) });
        end = start + length;
    }
    place(input, state, |key| extents.get(key))
}

fn place<'a>(
    input: &Input,
    state: StateDict,
    find: impl Fn(&str) -> Option<&'a Extent>,
) -> Result<Contents, ReadError> {
    let mut storages = Vec::from_iter(state.storages);
    storages.sort_by_key(|(_, storage)| storage.number);
    let extents = storages.iter().map(|(key, _)| {
        find(key).cloned().ok_or_else(|| {
            ReadError::damaged(input.path(), format!("it lacks the storage {key:?}"))
        })
    });
    Ok((state.tensors, extents.collect::<Result<_, _>>()?))
}

fn big_endian(input: &Input) -> ReadError {
    ReadError::unsupported(input.path(), "a big-endian checkpoint", SAVE_STATE_DICT)
}

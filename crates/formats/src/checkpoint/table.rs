//! Reads the sorted table of an index, which is LevelDB's.
//!
//! Blocks of entries come first, then a block that lists them, then a footer that says where that one is. Each block is
//! followed by a byte for its compression and by a checksum.

use prost::encoding::decode_varint;

use crate::checksum::masked_crc32c;

pub(super) const FOOTER_BYTES: usize = 48;
pub(super) const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
pub(super) const UNCOMPRESSED: u8 = 0;

/// The limit on an index, and on all that it expands to. That of BERT-Large, with its optimizer's state, has 0.1 MB.
pub(super) const MAX_INDEX_BYTES: usize = 16 << 20;
/// What an entry costs in memory beyond its bytes, roughly.
const ENTRY_OVERHEAD: usize = 64;

const CUT_SHORT: &str = "a block of it is cut short";

type Entries = Vec<(Vec<u8>, Vec<u8>)>;
type Result<T> = std::result::Result<T, &'static str>;

/// Every key and value, in order.
pub(super) fn read(file: &[u8]) -> Result<Entries> {
    let footer = file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC));
    let mut footer =
        &footer.ok_or("it does not end as a checkpoint's index does, so it may be cut short")?[..];
    let mut table = Table { file, allowance: MAX_INDEX_BYTES };
    // TensorFlow leaves the block of metadata empty, but damage there is damage all the same.
    table.block(&mut footer)?;
    let mut entries = Entries::new();
    for (_, handle) in table.block(&mut footer)? {
        entries.extend(table.block(&mut &handle[..])?);
    }
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        return Err("its keys are out of order");
    }
    Ok(entries)
}

struct Table<'a> {
    file: &'a [u8],
    /// Blocks can be listed twice, and keys share prefixes, so a small file could stand for any amount.
    allowance: usize,
}

impl<'a> Table<'a> {
    /// The entries of the block whose offset and size come next in `handle`.
    fn block(&mut self, handle: &mut &[u8]) -> Result<Entries> {
        let block = self.contents(number(handle)?, number(handle)?)?;
        // A block ends with the places of its whole keys, which serve only to seek, and with their count.
        let (rest, count) = block.split_last_chunk().ok_or(CUT_SHORT)?;
        let restart_bytes = (u32::from_le_bytes(*count) as usize).saturating_mul(4);
        let mut rest = &rest[..rest.len().checked_sub(restart_bytes).ok_or(CUT_SHORT)?];

        let mut entries = Entries::new();
        while !rest.is_empty() {
            let (shared, own, value_length) =
                (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
            let previous = entries.last().map_or(&[][..], |(key, _)| key);
            let prefix =
                previous.get(..shared).ok_or("a key shares more than the one before it has")?;
            let suffix = rest.split_off(..own).ok_or(CUT_SHORT)?;
            let value = rest.split_off(..value_length).ok_or(CUT_SHORT)?;
            self.spend(shared + ENTRY_OVERHEAD)?;
            entries.push(([prefix, suffix].concat(), value.to_vec()));
        }
        Ok(entries)
    }

    fn contents(&mut self, offset: usize, size: usize) -> Result<&'a [u8]> {
        let block = self.file.get(offset..).and_then(|rest| rest.get(..size.checked_add(5)?));
        let (summed, checksum) =
            block.and_then(<[u8]>::split_last_chunk).ok_or("a block lies beyond its end")?;
        self.spend(size)?;
        if masked_crc32c(summed) != u32::from_le_bytes(*checksum) {
            return Err("a block does not match its checksum");
        }
        match summed[size] {
            UNCOMPRESSED => Ok(&summed[..size]),
            _ => Err("a block is compressed, as none has been since TensorFlow 1.2"),
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.allowance =
            self.allowance.checked_sub(bytes).ok_or("it expands to more than 16 MiB")?;
        Ok(())
    }
}

fn number(bytes: &mut &[u8]) -> Result<usize> {
    decode_varint(bytes).ok().and_then(|number| number.try_into().ok()).ok_or(CUT_SHORT)
}

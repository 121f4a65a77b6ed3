//! Writes the table that [`super::table`] reads, without compression, as TensorFlow does.

use std::collections::BTreeMap;

use prost::encoding::encode_varint;

use super::table::{FOOTER_BYTES, MAGIC, UNCOMPRESSED};
use crate::checksum::masked_crc32c;

/// A reader seeks to a whole key, and reads on from there.
const KEYS_PER_RESTART: usize = 16;

/// One block holds every entry: an index is far smaller than the 256 KiB at which TensorFlow starts another.
pub(super) fn encode(entries: &BTreeMap<String, Vec<u8>>) -> Vec<u8> {
    let entries: Vec<_> = entries.iter().map(|(key, value)| (key.as_bytes(), &value[..])).collect();
    // The block is listed under the shortest key that follows all of its own. UTF-8 has no byte 255.
    let bound = entries.last().and_then(|(key, _)| key.first()).map(|byte| byte + 1);

    let mut file = Vec::new();
    let data = append_block(&mut file, &entries);
    let mut footer = append_block(&mut file, &[]);
    footer.extend(append_block(&mut file, &[(bound.as_slice(), &data)]));
    footer.resize(FOOTER_BYTES - MAGIC.len(), 0);
    [&file[..], &footer, &MAGIC].concat()
}

/// Gives the block's handle: its offset and its size.
fn append_block(file: &mut Vec<u8>, entries: &[(&[u8], &[u8])]) -> Vec<u8> {
    let start = file.len();
    let mut restarts = vec![0];
    let mut previous: &[u8] = &[];
    for (position, (key, value)) in entries.iter().enumerate() {
        if position > 0 && position % KEYS_PER_RESTART == 0 {
            restarts.push(file.len() - start);
            previous = &[];
        }
        let shared = key.iter().zip(previous).take_while(|(a, b)| a == b).count();
        file.extend(varints(&[shared, key.len() - shared, value.len()]));
        file.extend_from_slice(&key[shared..]);
        file.extend_from_slice(value);
        previous = key;
    }
    file.extend(
        restarts.iter().chain([&restarts.len()]).flat_map(|&number| (number as u32).to_le_bytes()),
    );
    let handle = varints(&[start, file.len() - start]);
    file.push(UNCOMPRESSED);
    file.extend(masked_crc32c(&file[start..]).to_le_bytes());
    handle
}

pub(super) fn varints(numbers: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|&number| encode_varint(number as u64, &mut bytes));
    bytes
}

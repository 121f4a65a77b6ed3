//! Readers whose examples are cached, and the digests that identify them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::step::Example;

/// BLAKE3 is several times as fast on this many bytes at once as on short fields one by one.
const PENDING_BYTES: usize = 1 << 16;

/// Turns a task's data into examples that are worth keeping between jobs.
pub trait Reader {
    /// Why reading can fail.
    type Error: From<Error>;
    /// What it found wrong with the data. It is cached with the examples.
    type Findings: Serialize + DeserializeOwned;

    /// Adds everything that the examples depend on: the data's content, the vocabulary and the settings.
    fn identify(&self, digest: &mut ContentDigest);

    /// Hands over each example, in the data's order.
    fn read(
        &self,
        emit: &mut dyn FnMut(Example) -> Result<(), Error>,
    ) -> Result<Self::Findings, Self::Error>;
}

/// A digest of a list of fields. Checkpoints hold these, so the method never changes.
#[derive(Debug, Default)]
pub struct ContentDigest {
    hasher: blake3::Hasher,
    /// What has been added but not yet hashed.
    pending: Vec<u8>,
}

impl ContentDigest {
    /// Adds a field. Its length goes first, so that text cannot move between fields unseen.
    pub fn add(&mut self, field: impl AsRef<[u8]>) {
        let bytes = field.as_ref();
        self.pending.extend((bytes.len() as u64).to_le_bytes());
        self.pending.extend_from_slice(bytes);
        // Whole multiples keep each update aligned with the hash's tree.
        let whole = self.pending.len() / PENDING_BYTES * PENDING_BYTES;
        if whole > 0 {
            self.hasher.update(self.pending.drain(..whole).as_slice());
        }
    }

    /// 64 bits of the digest of these `fields`, by which to tell records apart.
    pub fn key_of(fields: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 {
        let mut digest = Self::default();
        fields.into_iter().for_each(|field| digest.add(field));
        let hash = digest.hasher.update(&digest.pending).finalize();
        u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a digest has 32 bytes"))
    }

    /// The digest, in hexadecimal.
    pub fn finish(&self) -> String {
        self.hasher.clone().update(&self.pending).finalize().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_that_of_each_length_and_field_in_turn() {
        let (mut digest, mut bytes) = (ContentDigest::default(), Vec::new());
        for length in [0, 5, PENDING_BYTES - 29, 700, 3 * PENDING_BYTES, 1] {
            let field = Vec::from_iter((0..length).map(|at| (at % 251) as u8));
            digest.add(&field);
            bytes.extend((length as u64).to_le_bytes().into_iter().chain(field));
            assert_eq!(digest.finish(), blake3::hash(&bytes).to_string());
        }
    }
}

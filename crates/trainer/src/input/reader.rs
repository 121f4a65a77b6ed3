//! Readers whose examples are cached, and the digests that identify them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::step::Example;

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
pub struct ContentDigest(blake3::Hasher);

impl ContentDigest {
    /// Adds a field. Its length goes first, so that text cannot move between fields unseen.
    pub fn add(&mut self, field: impl AsRef<[u8]>) {
        let bytes = field.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    }

    /// The digest, in hexadecimal.
    pub fn finish(&self) -> String {
        self.0.finalize().to_string()
    }
}

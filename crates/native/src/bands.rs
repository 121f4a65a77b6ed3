//! Reading a dense layer's weights a few outputs at a time, so that they are packed while they are in the cache.

use diptych_artifact::{Error, WeightReader};

use crate::buffer::BufferPool;

/// A band starts at a multiple of this many outputs, which is whole panels for every method.
const OUTPUT_MULTIPLE: usize = 64;
/// About half of an L2 cache.
const BAND_BYTES: usize = 512 << 10;

/// A matrix `[outputs, inputs]` that is still to be read.
pub(crate) struct Bands<'a> {
    pub read: WeightReader<'a>,
    pub outputs: usize,
    pub inputs: usize,
    pub buffers: &'a BufferPool,
}

impl Bands<'_> {
    /// Calls `pack` with the first output and the rows of each band in turn.
    pub fn for_each(&self, mut pack: impl FnMut(usize, &[f32])) -> Result<(), Error> {
        let Self { outputs, inputs, .. } = *self;
        let multiples = BAND_BYTES / (OUTPUT_MULTIPLE * inputs * size_of::<f32>());
        let rows = multiples.max(1) * OUTPUT_MULTIPLE;
        let mut buffer = self.buffers.take(rows.min(outputs) * inputs);
        for first in (0..outputs).step_by(rows) {
            let band = &mut buffer[..rows.min(outputs - first) * inputs];
            (self.read)(first * inputs, band)?;
            pack(first, band);
        }
        Ok(())
    }
}

//! Dense layers in 8 bits: weights scaled by output channel, and inputs by groups within a row.
//!
//! A row's scales depend on nothing else, so a result is still the same in any batch.

#[cfg(target_arch = "aarch64")]
mod arm;
mod channel;
mod kernel;
mod outliers;
mod rows;
mod set;
#[cfg(test)]
mod tests;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;
use std::sync::Arc;

use diptych_artifact::Error;

use self::channel::QuantizeChannel;
pub(crate) use self::outliers::outlier_channels;
pub(crate) use self::rows::ByteRows;
use self::rows::QUAD;
pub(super) use self::rows::invertible;
pub(crate) use self::set::ByteSet;
use self::tile::Tile;
use super::dense::{Call, Output, Panels, Place, Shape, Start, Sweep, Work};
use super::narrow::{Encoding, RowFormat};
use crate::bands::Bands;
use crate::buffer::Aligned;
use crate::simd::InstructionSet;

/// A dense layer's weights as panels of bytes.
///
/// A panel is lines of one word for each of its columns. Each group of the input has its lines of
/// bytes, and a line with their sums. Then come a line with what one unit of a column's bytes is
/// worth, one with the bias, and one for each outlier channel with its weights in f32.
pub(crate) struct QuantizedDense {
    set: InstructionSet,
    bytes: ByteSet,
    format: Arc<RowFormat>,
    outputs: usize,
    panel_len: usize,
    left_stride: usize,
    panels: Aligned,
}

impl QuantizedDense {
    /// Whether a layer of this shape is quantized. A narrow one, such as a head's logits, costs little in f32.
    pub fn suits(inputs: usize, outputs: usize) -> bool {
        inputs >= 64 && outputs >= 64
    }

    /// The values in the panels of a layer whose inputs are in `format`.
    pub fn len(bytes: ByteSet, format: &RowFormat, outputs: usize) -> usize {
        let columns = outputs.checked_next_multiple_of(bytes.tile_width()).unwrap_or(usize::MAX);
        byte_rows(format).panel_lines().saturating_mul(columns)
    }

    /// A layer whose `panels` have its [length](Self::len), and are packed or else are to be by [`Self::pack`].
    pub fn new(
        set: InstructionSet,
        bytes: ByteSet,
        format: Arc<RowFormat>,
        outputs: usize,
        panels: Aligned,
    ) -> Self {
        let (panel_len, left_stride) = (Self::len(bytes, &format, 1), format.stride());
        Self { set, bytes, format, outputs, panel_len, left_stride, panels }
    }

    pub fn pack(&mut self, weight: &Bands<'_>, bias: &[f32]) -> Result<(), Error> {
        let Self { set, bytes, panel_len, ref format, ref mut panels, .. } = *self;
        let (rows, width) = (byte_rows(format), bytes.tile_width());
        let mut inliers = vec![0.0; rows.depth()];
        let mut quantized = vec![0.0_f32; rows.depth() / QUAD];
        let mut add_output = |output: usize, weights: &[f32]| {
            inliers[..rows.width].copy_from_slice(weights);
            rows.outliers.iter().for_each(|&channel| inliers[channel] = 0.0);
            let step = set.run(QuantizeChannel {
                weights: &inliers,
                bytes: bytemuck::cast_slice_mut(&mut quantized),
                has_short_sums: bytes.has_short_sums(),
            });

            let (mut rest, column) = (&mut panels[output / width * panel_len..], output % width);
            for words in quantized.chunks(rows.group / QUAD) {
                let (lines, after) = rest.split_at_mut((words.len() + 1) * width);
                interleave(words, bytes.run_words(), (column, width), lines);
                lines[words.len() * width + column] = sum_of_bytes(words);
                rest = after;
            }
            let outliers = rows.outliers.iter().map(|&channel| weights[channel]);
            let last_lines = rest[column..].iter_mut().step_by(width);
            let floats = [step, bias[output]].into_iter().chain(outliers);
            last_lines.zip(floats).for_each(|(word, value)| *word = value);
        };
        weight.for_each(|first, band| {
            (first..).zip(band.chunks_exact(rows.width)).for_each(|(at, row)| add_output(at, row));
        })
    }

    pub(super) fn panels(&self) -> &[f32] {
        &self.panels
    }

    pub(super) fn format(&self) -> &RowFormat {
        &self.format
    }

    pub(super) fn apply(&self, call: Call<'_>, output: Output<'_>) {
        let start = Start::Nothing;
        Sweep { set: self.set, panels: self, start, is_rough: true, call, output }.run();
    }
}

impl Panels for QuantizedDense {
    fn shape(&self) -> Shape {
        Shape {
            tile_rows: self.bytes.tile_rows(),
            width: self.bytes.tile_width(),
            columns: self.outputs,
            row_bytes: self.left_stride * size_of::<f32>(),
        }
    }

    fn words(&self, panels: Range<usize>) -> &[f32] {
        &self.panels[panels.start * self.panel_len..panels.end * self.panel_len]
    }

    #[inline(always)]
    fn multiply(&self, work: Work<'_>) {
        let Shape { tile_rows, width, .. } = self.shape();
        assert!(work.sums.len() >= (tile_rows - 1) * work.stride + width);
        let place = Place { corner: work.sums.as_mut_ptr(), stride: work.stride, residual: None };
        // SAFETY: the sums are borrowed mutably, and have room for a whole tile.
        unsafe { self.multiply_into(&work, place) }
    }

    const ADDS_TERMS: bool = true;

    #[inline(always)]
    unsafe fn multiply_into(&self, work: &Work<'_>, place: Place<'_>) {
        let tile = Tile {
            rows: work.rows.len(),
            format: byte_rows(&self.format),
            left: &work.left[work.rows.start * self.left_stride..],
            left_stride: self.left_stride,
            panel: self.words(work.panel..work.panel + 1),
            output: place.corner,
            residual: place.residual,
            output_stride: place.stride,
            upcoming: work.upcoming,
        };
        // SAFETY: the caller vouches for the place.
        unsafe { self.bytes.multiply(tile) }
    }
}

fn byte_rows(format: &RowFormat) -> &ByteRows {
    match &format.encoding {
        Encoding::Bytes(rows) => rows,
        Encoding::Bf16(_) => unreachable!("a model has one type of narrow operands"),
    }
}

/// Puts one column's `words` among the others' in `lines`, in runs of `run` words.
fn interleave(words: &[f32], run: usize, (column, width): (usize, usize), lines: &mut [f32]) {
    for offset in 0..run {
        let places = lines[column * run + offset..].iter_mut().step_by(run * width);
        places.zip(words[offset..].iter().step_by(run)).for_each(|(place, word)| *place = *word);
    }
}

fn sum_of_bytes(words: &[f32]) -> f32 {
    bytemuck::cast_slice::<_, i8>(words).iter().map(|&byte| i32::from(byte)).sum::<i32>() as f32
}

//! Dense layers in f32 or bf16, whose weights are words of one or two steps of depth.

use std::ops::Range;
use std::sync::Arc;

use diptych_artifact::Error;

use super::{Call, Epilogue, Output, Panels, Shape, Start, Sweep, Work};
use crate::bands::Bands;
use crate::buffer::Aligned;
use crate::kernels::Method;
use crate::kernels::narrow::RowFormat;
use crate::kernels::panels::PanelLayout;
use crate::kernels::tile::{self, Tile};

/// A dense layer's weights as panels of floats.
pub(crate) struct PackedDense {
    method: Method,
    /// The input's format, in bf16.
    format: Option<Arc<RowFormat>>,
    /// The distance between two rows of the input.
    left_stride: usize,
    blocks: Vec<Block>,
    /// The panels of each block in turn.
    panels: Aligned,
    bias: Vec<f32>,
}

/// The weights for a range of the input's words.
struct Block {
    words: Range<usize>,
    layout: PanelLayout,
    /// Where its panels start.
    offset: usize,
}

impl PackedDense {
    /// The values in the panels of a layer of this shape, whose inputs are in `format` or else in f32.
    pub fn len(method: Method, format: Option<&RowFormat>, [inputs, outputs]: [usize; 2]) -> usize {
        let columns = outputs.checked_next_multiple_of(method.set.lanes()).unwrap_or(usize::MAX);
        format.map_or(inputs, RowFormat::words).saturating_mul(columns)
    }

    /// A layer whose `panels` have its [length](Self::len), and are packed or else are to be by [`Self::pack`].
    pub fn new(
        method: Method,
        format: Option<Arc<RowFormat>>,
        inputs: usize,
        bias: Vec<f32>,
        panels: Aligned,
    ) -> Self {
        let (method, words, left_stride) = match &format {
            Some(format) => (method, format.words(), format.stride()),
            None => (Method::in_f32(method.set), inputs, inputs),
        };
        let depth = words.div_ceil(words.div_ceil(tile::MAX_DEPTH));
        let blocks = Vec::from_iter((0..words).step_by(depth).map(|first| {
            let range = first..words.min(first + depth);
            let layout = PanelLayout::new(method, range.len(), bias.len());
            Block { words: range, layout, offset: first * layout.padded_columns() }
        }));
        Self { method, format, left_stride, blocks, panels, bias }
    }

    pub fn pack(&mut self, weight: &Bands<'_>) -> Result<(), Error> {
        let Self { method, ref format, ref blocks, ref mut panels, .. } = *self;
        let words = format.as_deref().map_or(weight.inputs, RowFormat::words);
        let mut narrowed = Vec::new();
        weight.for_each(|first_output, band| {
            let outputs = band.len() / weight.inputs;
            let band = match format {
                Some(format) => {
                    narrowed.resize(outputs * words, 0.0);
                    format.narrow(band, &mut narrowed, words);
                    &narrowed[..]
                }
                None => band,
            };
            for Block { words: range, offset, .. } in blocks {
                let packed = &mut panels[offset + first_output * range.len()..];
                let layout = PanelLayout::new(method, range.len(), outputs);
                layout.pack_transposed(&band[range.start..], words, packed);
            }
        })
    }

    pub(super) fn panels(&self) -> &[f32] {
        &self.panels
    }

    pub(super) fn format(&self) -> Option<&RowFormat> {
        self.format.as_deref()
    }

    pub(super) fn single_sweep(&self) -> Option<Shape> {
        let [block] = &self.blocks[..] else { return None };
        Some(BlockPanels { dense: self, block }.shape())
    }

    pub(super) fn apply(&self, call: Call<'_>, output: Output<'_>) {
        for (index, block) in self.blocks.iter().enumerate() {
            let is_last = index + 1 == self.blocks.len();
            Sweep {
                set: self.method.set,
                panels: &BlockPanels { dense: self, block },
                start: if index == 0 { Start::Bias(&self.bias) } else { Start::Output },
                is_rough: self.format.is_some(),
                call: Call {
                    epilogue: if is_last { call.epilogue } else { Epilogue::NONE },
                    ..call
                },
                output,
            }
            .run();
        }
    }
}

struct BlockPanels<'a> {
    dense: &'a PackedDense,
    block: &'a Block,
}

impl Panels for BlockPanels<'_> {
    fn shape(&self) -> Shape {
        Shape {
            tile_rows: tile::MAX_ROWS,
            width: self.dense.method.tile_width(),
            columns: self.block.layout.columns,
            row_bytes: self.block.layout.depth * size_of::<f32>(),
        }
    }

    fn words(&self, panels: Range<usize>) -> &[f32] {
        let values = |index| self.block.layout.panel(index).values;
        let packed = &self.dense.panels[self.block.offset..];
        &packed[values(panels.start).start..values(panels.end - 1).end]
    }

    #[inline(always)]
    fn multiply(&self, work: Work<'_>) {
        let Self { dense, block } = *self;
        let panel = block.layout.panel(work.panel);
        Tile {
            rows: work.rows.len(),
            width: panel.width,
            left: &work.left[work.rows.start * dense.left_stride + block.words.start..],
            left_stride: dense.left_stride,
            panel: &dense.panels[block.offset..][panel.values],
            output: work.sums,
            output_stride: work.stride,
            upcoming: work.upcoming,
        }
        .multiply(dense.method);
    }
}

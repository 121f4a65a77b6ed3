//! Dense layers in f32 or bf16, whose weights are words of one or two steps of depth.

use std::ops::Range;
use std::sync::Arc;

use super::{Call, Epilogue, Output, Panels, Shape, Start, Sweep, Work};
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
    /// Packs `weight`, which is `[outputs, inputs]`: in bf16 for inputs in that `format`, or else in f32.
    pub fn new(
        method: Method,
        format: Option<Arc<RowFormat>>,
        weight: &[f32],
        bias: Vec<f32>,
    ) -> Self {
        let Some(format) = format else {
            return Self::of_words(Method::in_f32(method.set), weight, bias);
        };
        let mut words = vec![0.0; bias.len() * format.words()];
        format.narrow(weight, &mut words, format.words());
        let left_stride = format.stride();
        Self { format: Some(format), left_stride, ..Self::of_words(method, &words, bias) }
    }

    fn of_words(method: Method, weight: &[f32], bias: Vec<f32>) -> Self {
        let (words, outputs) = (weight.len() / bias.len(), bias.len());
        let mut panels = Aligned::zeros(PanelLayout::new(method, words, outputs).len());
        let depth = words.div_ceil(words.div_ceil(tile::MAX_DEPTH));
        let pack_block = |first: usize| {
            let range = first..words.min(first + depth);
            let layout = PanelLayout::new(method, range.len(), outputs);
            let offset = first * layout.padded_columns();
            layout.pack_transposed(&weight[first..], words, &mut panels[offset..]);
            Block { words: range, layout, offset }
        };
        let blocks = (0..words).step_by(depth).map(pack_block).collect();
        Self { method, format: None, left_stride: words, blocks, panels, bias }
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

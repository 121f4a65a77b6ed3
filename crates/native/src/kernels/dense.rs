//! `activation(x Wᵀ + b + residual)`, finished tile by tile while the sums are in the L1 cache.

use std::ops::Range;

use super::Method;
use super::destination::{Destination, Epilogue, Sums, for_each_band_and_panel};
use super::panels::PanelLayout;
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::Aligned;
use crate::cache::band_rows;

/// A dense layer's weights, laid out for one method.
pub(crate) struct PackedDense {
    method: Method,
    inputs: usize,
    blocks: Vec<Block>,
    /// The panels of each block in turn.
    panels: Aligned,
    bias: Vec<f32>,
}

/// The weights for a range of the inputs.
struct Block {
    inputs: Range<usize>,
    layout: PanelLayout,
    /// Where its panels start.
    offset: usize,
}

impl PackedDense {
    /// Packs `weight`, which is `[outputs, inputs]`.
    pub fn new(method: Method, weight: &[f32], bias: Vec<f32>) -> Self {
        let (inputs, outputs) = (weight.len() / bias.len(), bias.len());
        let mut panels = Aligned::zeros(PanelLayout::new(method, inputs, outputs).len());
        let depth = inputs.div_ceil(inputs.div_ceil(tile::MAX_DEPTH));
        let pack_block = |first: usize| {
            let range = first..inputs.min(first + depth);
            let layout = PanelLayout::new(method, range.len(), outputs);
            let offset = first * layout.padded_columns();
            layout.pack_transposed(&weight[first..], inputs, &mut panels[offset..]);
            Block { inputs: range, layout, offset }
        };
        let blocks = (0..inputs).step_by(depth).map(pack_block).collect();
        Self { method, inputs, blocks, panels, bias }
    }

    /// Whether [`Self::apply`] can take a gate: each half is whole panels, and is summed in one block.
    pub fn can_gate(&self) -> bool {
        self.blocks.len() == 1 && self.bias.len().is_multiple_of(2 * self.method.tile_width())
    }

    /// Overwrites `output` with a row for each row of `x`.
    pub fn apply(&self, x: &[f32], epilogue: Epilogue, output: &mut [f32]) {
        let (rows, width) = (x.len() / self.inputs, epilogue.width(self.bias.len()));
        assert_eq!(output.len(), rows * width);
        assert!(epilogue.gate.is_none() || self.can_gate());
        for block in &self.blocks {
            let is_last = block.inputs.end == self.inputs;
            let sweep = Sweep {
                dense: self,
                block,
                left: x.get(block.inputs.start..).unwrap_or_default(),
                destination: Destination {
                    set: self.method.set,
                    scales: None,
                    bias: (block.offset == 0).then_some(&self.bias),
                    epilogue: if is_last { epilogue } else { Epilogue::NONE },
                    output: SharedOutput::new(output, width),
                },
            };
            sweep.run(rows);
        }
    }
}

/// The addition of one block's share of a product to the output.
struct Sweep<'a> {
    dense: &'a PackedDense,
    block: &'a Block,
    left: &'a [f32],
    destination: Destination<'a>,
}

impl Sweep<'_> {
    fn run(&self, rows: usize) {
        let (layout, method) = (self.block.layout, self.dense.method);
        let row_bytes = layout.depth * size_of::<f32>();
        let most_rows = band_rows(row_bytes, row_bytes * method.tile_width());
        let bands = (rows, most_rows, tile::MAX_ROWS);
        let gate = self.destination.epilogue.gate;
        for_each_band_and_panel(bands, layout.panel_count(), gate, |rows, panel, next| {
            // SAFETY: no two tasks have both the same rows and the same columns of the output.
            unsafe { self.fill(rows, panel, next) };
        });
    }

    /// Updates the output in `rows` and the columns of panel `index`.
    ///
    /// # Safety
    ///
    /// Nothing else may use that part of the output meanwhile.
    unsafe fn fill(&self, rows: Range<usize>, index: usize, next: usize) {
        let Block { layout, offset, .. } = *self.block;
        let method = self.dense.method;
        let panels = &self.dense.panels[offset..];
        let panel = &layout.panel(index);
        // The next task's panel comes from far away, so each tile fetches a share of it.
        let next = &panels[layout.panel(next).values];
        let share = next.len().div_ceil(rows.len().div_ceil(tile::MAX_ROWS));
        let mut upcoming = next.chunks(share);

        let mut sums = [0.0; tile::MAX_VALUES];
        for first_row in rows.clone().step_by(tile::MAX_ROWS) {
            let rows = first_row..rows.end.min(first_row + tile::MAX_ROWS);
            self.destination.prepare(rows.clone(), &panel.columns);
            Tile {
                rows: rows.len(),
                width: panel.width,
                left: &self.left[first_row * self.dense.inputs..],
                left_stride: self.dense.inputs,
                panel: &panels[panel.values.clone()],
                output: &mut sums,
                output_stride: panel.width,
                upcoming: upcoming.next().unwrap_or_default(),
            }
            .multiply(method);
            let sums =
                Sums { values: &sums, stride: panel.width, rows, columns: panel.columns.clone() };
            // SAFETY: the caller has these rows and columns to itself.
            unsafe { self.destination.store(sums) };
        }
    }
}

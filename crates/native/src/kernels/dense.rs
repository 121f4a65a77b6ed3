//! `activation(x Wᵀ + b + residual)`, finished tile by tile while the sums are in the L1 cache.

use std::ops::Range;

use diptych_ops::Activation;
use pulp::Simd;
use rayon::prelude::*;

use super::Method;
use super::destination::{Destination, Rescale, Sums, for_each_band_and_panel};
use super::pairing::{Balance, Correction};
use super::panels::PanelLayout;
use super::rows::MIN_TASK_VALUES;
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::{Aligned, BufferPool};
use crate::cache::band_rows;
use crate::vector::Vector;

/// With fewer inputs or outputs, balancing the rows costs more than pairing saves.
const MIN_PAIRED_WIDTH: usize = 64;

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
    /// Each output's [`Correction`], if terms are paired.
    excesses: Vec<f32>,
    sizes: Vec<f32>,
}

impl PackedDense {
    /// Packs `weight`, which is `[outputs, inputs]`.
    pub fn new(mut method: Method, mut weight: Vec<f32>, bias: Vec<f32>) -> Self {
        let (inputs, outputs) = (weight.len() / bias.len(), bias.len());
        method.paired &= inputs.min(outputs) >= MIN_PAIRED_WIDTH;
        let mut panels = Aligned::zeros(PanelLayout::new(method, inputs, outputs).len());
        let depth = inputs.div_ceil(inputs.div_ceil(tile::MAX_DEPTH));
        let pack_block = |first: usize| {
            let range = first..inputs.min(first + depth);
            let layout = PanelLayout::new(method, range.len(), outputs);
            let (mut excesses, mut sizes) = (Vec::new(), Vec::new());
            if method.paired {
                let mut balanced = vec![0.0; range.len()];
                for row in weight.chunks_exact_mut(inputs).map(|row| &mut row[range.clone()]) {
                    let correction = method.set.run(Balance { row, balanced: &mut balanced });
                    row.copy_from_slice(&balanced);
                    excesses.push(correction.excess);
                    sizes.push(correction.size);
                }
            }
            let offset = first * layout.padded_columns();
            layout.pack_transposed(&weight[first..], inputs, &mut panels[offset..]);
            Block { inputs: range, layout, offset, excesses, sizes }
        };
        let blocks = (0..inputs).step_by(depth).map(pack_block).collect();
        Self { method, inputs, blocks, panels, bias }
    }

    /// Overwrites `output` with a row for each row of `x`.
    pub fn apply(
        &self,
        x: &[f32],
        residual: Option<&[f32]>,
        activation: Activation,
        buffers: &BufferPool,
        output: &mut [f32],
    ) {
        let rows = x.len() / self.inputs;
        assert_eq!(output.len(), rows * self.bias.len());
        for block in &self.blocks {
            let is_last = block.inputs.end == self.inputs;
            let sweep = Sweep {
                dense: self,
                block,
                left: x.get(block.inputs.start..).unwrap_or_default(),
                left_stride: self.inputs,
                corrections: &[],
                destination: Destination {
                    set: self.method.set,
                    bias: (block.offset == 0).then_some(&self.bias),
                    residual: residual.filter(|_| is_last),
                    activation: if is_last { activation } else { Activation::Identity },
                    output: SharedOutput::new(output, self.bias.len()),
                },
            };
            if self.method.paired { sweep.run_balanced(rows, buffers) } else { sweep.run(rows) }
        }
    }
}

/// The addition of one block's share of a product to the output.
struct Sweep<'a> {
    dense: &'a PackedDense,
    block: &'a Block,
    left: &'a [f32],
    left_stride: usize,
    /// One for each row of `left`, if terms are paired.
    corrections: &'a [Correction],
    destination: Destination<'a>,
}

impl Sweep<'_> {
    fn run_balanced(self, rows: usize, buffers: &BufferPool) {
        let depth = self.block.inputs.len();
        let stride = tile::PAIRED_STRIDE;
        let mut left = buffers.take(rows * stride);
        let balance = |(index, balanced): (usize, &mut [f32])| {
            let row = &self.left[index * self.left_stride..][..depth];
            self.dense.method.set.run(Balance { row, balanced: &mut balanced[..depth] })
        };
        let balanced = left.par_chunks_exact_mut(stride).with_min_len(MIN_TASK_VALUES / stride);
        let corrections: Vec<_> = balanced.enumerate().map(balance).collect();
        Sweep { left: &left, left_stride: stride, corrections: &corrections, ..self }.run(rows);
    }

    fn run(&self, rows: usize) {
        let (layout, method) = (self.block.layout, self.dense.method);
        let row_bytes = layout.depth * size_of::<f32>();
        let most_rows = band_rows(row_bytes, row_bytes * method.tile_width());
        let bands = (rows, most_rows, method.tile_rows());
        for_each_band_and_panel(bands, layout.panel_count(), |rows, panel| {
            // SAFETY: no two tasks have both the same rows and the same panel.
            unsafe { self.fill(rows, panel) };
        });
    }

    /// Updates the output in `rows` and the columns of panel `index`.
    ///
    /// # Safety
    ///
    /// Nothing else may use that part of the output meanwhile.
    unsafe fn fill(&self, rows: Range<usize>, index: usize) {
        let Block { layout, offset, .. } = *self.block;
        let method = self.dense.method;
        let panels = &self.dense.panels[offset..];
        let panel = &layout.panel(index);
        // The next task's panel comes from far away, so each tile fetches a share of it.
        let next = &panels[layout.panel((index + 1) % layout.panel_count()).values];
        let share = next.len().div_ceil(rows.len().div_ceil(method.tile_rows()));
        let mut upcoming = next.chunks(share);

        let mut sums = [0.0; tile::MAX_VALUES];
        for first_row in rows.clone().step_by(method.tile_rows()) {
            let rows = first_row..rows.end.min(first_row + method.tile_rows());
            self.destination.prepare(rows.clone(), &panel.columns);
            Tile {
                rows: rows.len(),
                width: panel.width,
                left: &self.left[first_row * self.left_stride..],
                left_stride: self.left_stride,
                panel: &panels[panel.values.clone()],
                output: &mut sums,
                output_stride: panel.width,
                upcoming: upcoming.next().unwrap_or_default(),
            }
            .multiply(method);
            let sums =
                Sums { values: &sums, stride: panel.width, rows, columns: panel.columns.clone() };
            // SAFETY: the caller has these rows and columns to itself.
            unsafe { self.destination.store(sums, self) };
        }
    }
}

impl Rescale for Sweep<'_> {
    #[inline(always)]
    fn is_needed(&self) -> bool {
        self.dense.method.paired
    }

    #[inline(always)]
    fn columns(&self) -> [&[f32]; 2] {
        [&self.block.excesses, &self.block.sizes]
    }

    #[inline(always)]
    fn apply<S: Simd>(&self, sum: Vector<S>, row: usize, columns: [Vector<S>; 2]) -> Vector<S> {
        let (Correction { excess, size }, [excesses, sizes]) = (self.corrections[row], columns);
        (sum - (excesses + excess)) * sizes * size
    }
}

//! `activation(x Wᵀ + b + residual)`, finished tile by tile while the sums are in the L1 cache.

use std::ops::Range;

use diptych_ops::Activation;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Method;
use super::functions::activate;
use super::pairing::{Balance, Correction};
use super::panels::{Panel, PanelLayout};
use super::rows::MIN_TASK_VALUES;
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::{Aligned, BufferPool, LINE};
use crate::vector::Vector;

/// The most rows in a task. They stay in the L2 cache while panel after panel passes over them.
const TASK_ROWS: usize = 192;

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
        if rows == 0 {
            return;
        }
        for block in &self.blocks {
            let is_last = block.inputs.end == self.inputs;
            let sweep = Sweep {
                dense: self,
                block,
                left: &x[block.inputs.start..],
                left_stride: self.inputs,
                corrections: &[],
                residual: residual.filter(|_| is_last),
                activation: if is_last { activation } else { Activation::Identity },
                output: SharedOutput::new(output, self.bias.len()),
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
    residual: Option<&'a [f32]>,
    activation: Activation,
    output: SharedOutput<'a>,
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
        // Tasks are split by panel too, so that one short sequence keeps every thread busy.
        let panels = self.block.layout.panel_count();
        let bands = rows.div_ceil(TASK_ROWS);
        let band_rows = rows.div_ceil(bands).next_multiple_of(self.dense.method.tile_rows());
        let tasks = rows.div_ceil(band_rows) * panels;
        (0..tasks).into_par_iter().with_max_len(1).for_each(|task| {
            let first = task / panels * band_rows;
            // SAFETY: no two tasks have both the same rows and the same panel.
            unsafe { self.fill(first..rows.min(first + band_rows), task % panels) };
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
        let mut upcoming = next.chunks(share.min(layout.depth * LINE));

        let mut sums = [0.0; tile::MAX_VALUES];
        for first_row in rows.clone().step_by(method.tile_rows()) {
            let rows = first_row..rows.end.min(first_row + method.tile_rows());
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
            method.set.run(Accumulate { sweep: self, sums: &sums, rows, panel });
        }
    }
}

/// Adds a tile to the output, or in the first block to the bias.
///
/// Only [`Sweep::fill`] makes one, for its own part of the output.
struct Accumulate<'a> {
    sweep: &'a Sweep<'a>,
    sums: &'a [f32],
    rows: Range<usize>,
    panel: &'a Panel,
}

impl WithSimd for Accumulate<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Sweep { dense, block, corrections, residual, activation, .. } = *self.sweep;
        let Panel { ref columns, width, .. } = *self.panel;
        for first in columns.clone().step_by(S::F32_LANES) {
            let vector = first..columns.end.min(first + S::F32_LANES);
            let bias = Vector::load(simd, &dense.bias[first..]);
            let excesses = Vector::load(simd, block.excesses.get(first..).unwrap_or_default());
            let sizes = Vector::load(simd, block.sizes.get(first..).unwrap_or_default());
            for (index, row) in self.rows.clone().enumerate() {
                let sums = &self.sums[index * width + first - columns.start..];
                let mut value = Vector::load(simd, sums);
                if let Some(correction) = corrections.get(row) {
                    value = (value - (excesses + correction.excess)) * sizes * correction.size;
                }
                // SAFETY: the caller of `Sweep::fill` has these rows and columns to itself.
                let output = unsafe { self.sweep.output.row(row, &vector) };
                value = value + if block.offset == 0 { bias } else { Vector::load(simd, output) };
                if let Some(residual) = residual {
                    value = value + Vector::load(simd, &residual[row * dense.bias.len() + first..]);
                }
                activate(activation, value).store(output);
            }
        }
    }
}

//! `activation(x Wᵀ + b + residual)`, finished tile by tile while the sums are in the L1 cache.

use std::ops::Range;

use diptych_ops::Activation;
use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::{ApproxGelu, Gelu, Tanh};

use super::panels::{Panel, PanelLayout};
use super::shared_output::SharedOutput;
use super::tile::{self, Tile};
use crate::buffer::Aligned;
use crate::simd::{InstructionSet, load, store};

/// The depth that is summed at once. That much of a panel, and of the next, stays in the L2 cache.
const DEPTH_BLOCK: usize = 768;

/// The most rows in a task. They stay in the L3 cache while every panel passes over them.
const ROW_BLOCK: usize = 64 * tile::MAX_ROWS;

/// A dense layer's weights, laid out for one instruction set.
pub(crate) struct PackedDense {
    set: InstructionSet,
    layout: PanelLayout,
    panels: Aligned,
    bias: Vec<f32>,
}

impl PackedDense {
    /// Packs `weight`, which is `[outputs, inputs]`.
    pub fn new(set: InstructionSet, weight: &[f32], bias: Vec<f32>) -> Self {
        let inputs = weight.len() / bias.len();
        let layout = PanelLayout::new(set, inputs, bias.len());
        let mut panels = Aligned::zeros(layout.len());
        layout.pack_transposed(weight, inputs, &mut panels);
        Self { set, layout, panels, bias }
    }

    /// Overwrites `output` with a row for each row of `x`.
    pub fn apply(
        &self,
        x: &[f32],
        residual: Option<&[f32]>,
        activation: Activation,
        output: &mut [f32],
    ) {
        let rows = x.len() / self.layout.depth;
        assert_eq!(output.len(), rows * self.layout.columns);
        let output = SharedOutput::new(output, self.layout.columns);
        let product = Product { dense: self, x, residual, activation, output };

        // Tasks are split by panel too, so that one short sequence keeps every thread busy.
        let panels = self.layout.panel_count();
        let blocks = rows.div_ceil(ROW_BLOCK);
        let block_rows = rows.div_ceil(blocks.max(1)).next_multiple_of(tile::MAX_ROWS);
        (0..blocks * panels).into_par_iter().with_max_len(1).for_each(|task| {
            let first = task / panels * block_rows;
            let panel = self.layout.panel(task % panels);
            // SAFETY: no two tasks have both the same rows and the same panel.
            unsafe { product.fill(first..rows.min(first + block_rows), &panel) };
        });
    }
}

/// One call of [`PackedDense::apply`].
struct Product<'a> {
    dense: &'a PackedDense,
    x: &'a [f32],
    residual: Option<&'a [f32]>,
    activation: Activation,
    output: SharedOutput<'a>,
}

impl Product<'_> {
    /// Computes the output in `rows` and the panel's columns.
    ///
    /// # Safety
    ///
    /// Nothing else may use that part of the output meanwhile.
    unsafe fn fill(&self, rows: Range<usize>, panel: &Panel) {
        let PackedDense { set, layout, ref panels, .. } = *self.dense;
        let mut sums = [0.0; tile::MAX_VALUES];
        for first_step in (0..layout.depth).step_by(DEPTH_BLOCK) {
            let depth = DEPTH_BLOCK.min(layout.depth - first_step);
            let (weights, later) = panels[panel.values.start + first_step * panel.width..]
                .split_at(depth * panel.width);
            // The weights that follow come from main memory: each tile fetches its share of them.
            let share = weights.len().div_ceil(rows.len().div_ceil(tile::MAX_ROWS).max(1));
            let mut upcoming = later.chunks(share.min(depth * crate::buffer::LINE));

            for first_row in rows.clone().step_by(tile::MAX_ROWS) {
                let rows = first_row..rows.end.min(first_row + tile::MAX_ROWS);
                Tile {
                    rows: rows.len(),
                    width: panel.width,
                    left: &self.x[first_row * layout.depth + first_step..],
                    left_stride: layout.depth,
                    panel: weights,
                    output: &mut sums,
                    output_stride: panel.width,
                    upcoming: upcoming.next().unwrap_or_default(),
                }
                .multiply(set);
                let (is_first, is_last) = (first_step == 0, first_step + depth == layout.depth);
                set.run(Accumulate { product: self, sums: &sums, rows, panel, is_first, is_last });
            }
        }
    }
}

/// Adds a tile to the output: onto the bias in the first block of depth, and with the residual and
/// the activation in the last. Only [`Product::fill`] makes one, for its own part of the output.
struct Accumulate<'a> {
    product: &'a Product<'a>,
    sums: &'a [f32],
    rows: Range<usize>,
    panel: &'a Panel,
    is_first: bool,
    is_last: bool,
}

impl SimdOp for Accumulate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let ops = isa.f32();
        let Product { dense, residual, activation, ref output, .. } = *self.product;
        let columns = &self.panel.columns;
        let bias = &dense.bias[columns.clone()];
        for (row, sums) in self.rows.zip(self.sums.chunks_exact(self.panel.width)) {
            // SAFETY: the caller of `Product::fill` has these rows and columns to itself.
            let output = unsafe { output.row(row, columns) };
            let residual =
                residual.map(|values| &values[row * dense.layout.columns..][columns.clone()]);
            for (index, output) in output.chunks_mut(ops.len()).enumerate() {
                let at = index * ops.len();
                let earlier = load(isa, if self.is_first { &bias[at..] } else { output });
                let mut value = ops.add(ops.load(&sums[at..]), earlier);
                if self.is_last {
                    if let Some(residual) = residual {
                        value = ops.add(value, load(isa, &residual[at..]));
                    }
                    value = activate(isa, activation, value);
                }
                store(isa, value, output);
            }
        }
    }
}

#[inline(always)]
fn activate<I: Isa>(isa: I, activation: Activation, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    match activation {
        Activation::Identity => x,
        Activation::GeluErf => Gelu {}.eval(isa, x),
        Activation::GeluTanh => ApproxGelu {}.eval(isa, x),
        // Not `max`, which on x86 would hide a NaN.
        Activation::Relu => ops.select(ops.zero(), x, ops.lt(x, ops.zero())),
        Activation::Tanh => Tanh {}.eval(isa, x),
    }
}

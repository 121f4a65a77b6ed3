//! What a dense layer is given, and where its result goes.

use diptych_ops::{Activation, Gate};

use crate::buffer::Scratch;
use crate::kernels::narrow::RowFormat;
use crate::kernels::shared_output::SharedOutput;

/// One use of a dense layer.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// The input: in the layer's format if it has one, and otherwise in f32.
    pub left: &'a [f32],
    pub rows: usize,
    pub epilogue: Epilogue<'a>,
    /// If there are any, only these outputs are computed. They are whole panels, with no gate.
    pub thirds: Option<Thirds>,
    /// The threads that have no other work.
    pub threads: usize,
    pub scratch: &'a Scratch,
}

/// The same columns of each third of a layer's outputs: the queries, keys and values of some heads.
#[derive(Clone, Copy)]
pub(crate) struct Thirds {
    pub first: usize,
    pub width: usize,
}

impl Thirds {
    /// The place among all of a layer's `outputs` of one of these columns.
    pub(super) fn source(self, column: usize, outputs: usize) -> usize {
        column / self.width * (outputs / 3) + self.first + column % self.width
    }
}

/// What follows a dense layer's product and its bias.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    /// If there is one, the output is half as wide as the product: the activation of this half, times
    /// the other. Each half must be whole panels, and there can be no residual.
    pub gate: Option<Gate>,
}

impl Epilogue<'_> {
    /// Leaves the sums as they are.
    pub const NONE: Self = Self { residual: None, activation: Activation::Identity, gate: None };

    /// The output's width, for a product of this width.
    pub fn width(&self, columns: usize) -> usize {
        if self.gate.is_some() { columns / 2 } else { columns }
    }
}

/// Where a layer's result goes.
#[derive(Clone, Copy)]
pub(crate) struct Output<'a> {
    pub(super) rows: SharedOutput<'a>,
    /// With a format, the result is narrowed for the next layer and never stored in f32.
    pub(super) format: Option<&'a RowFormat>,
}

impl<'a> Output<'a> {
    pub fn floats(values: &'a mut [f32], width: usize) -> Self {
        Self { rows: SharedOutput::new(values, width), format: None }
    }

    /// `words` are a [buffer](RowFormat::buffer) of the format.
    pub fn narrowed(words: &'a mut [f32], format: &'a RowFormat) -> Self {
        Self { rows: SharedOutput::new(words, format.stride()), format: Some(format) }
    }
}

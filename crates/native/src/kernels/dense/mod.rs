//! Dense layers for inference: `activation(x Wᵀ + b + residual)`, finished tile by tile.

mod finish;
mod floats;
mod schedule;
mod sweep;

use diptych_ops::{Activation, Gate};

pub(crate) use self::floats::PackedDense;
use self::schedule::Schedule;
pub(super) use self::schedule::Shape;
pub(super) use self::sweep::{Panels, Start, Sweep, Work};
use super::int8::QuantizedDense;
use super::narrow::RowFormat;
use super::shared_output::SharedOutput;
use crate::buffer::Scratch;

/// A dense layer's weights, laid out for one method.
pub(crate) enum DenseWeights {
    Floats(PackedDense),
    Bytes(QuantizedDense),
}

/// One use of a dense layer.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    /// The input: in the layer's [format](DenseWeights::format) if it has one, and otherwise in f32.
    pub left: &'a [f32],
    pub rows: usize,
    pub epilogue: Epilogue<'a>,
    /// The threads that have no other work.
    pub threads: usize,
    pub scratch: &'a Scratch,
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
    rows: SharedOutput<'a>,
    /// With a format, the result is narrowed for the next layer and never stored in f32.
    format: Option<&'a RowFormat>,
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

impl DenseWeights {
    /// The form in which the layer reads its input, unless that is f32.
    pub fn format(&self) -> Option<&RowFormat> {
        match self {
            Self::Floats(dense) => dense.format(),
            Self::Bytes(dense) => Some(dense.format()),
        }
    }

    /// Whether [`Self::apply`] can take an epilogue with a gate.
    pub fn can_gate(&self) -> bool {
        self.single_sweep().is_some_and(|shape| shape.columns.is_multiple_of(2 * shape.width))
    }

    /// Whether [`Self::apply`] can narrow the output of `call` to `format`, and gains by that.
    pub fn should_narrow(&self, call: &Call<'_>, format: &RowFormat) -> bool {
        let schedule = |shape| Schedule::new(shape, call, Some(format));
        (call.epilogue.gate.is_none() || self.can_gate())
            && self.single_sweep().and_then(schedule).is_some_and(|it| it.is_efficient)
    }

    /// The shape of the product, unless its sums pass through the output from block to block.
    fn single_sweep(&self) -> Option<Shape> {
        match self {
            Self::Floats(dense) => dense.single_sweep(),
            Self::Bytes(dense) => Some(dense.shape()),
        }
    }

    /// Overwrites a row of `output` for each row of the input.
    pub fn apply(&self, call: Call<'_>, output: Output<'_>) {
        assert!(call.epilogue.gate.is_none() || self.can_gate());
        assert!(output.format.is_none() || self.single_sweep().is_some());
        match self {
            Self::Floats(dense) => dense.apply(call, output),
            Self::Bytes(dense) => dense.apply(call, output),
        }
    }
}

//! Dense layers for inference: `activation(x Wᵀ + b + residual)`, finished tile by tile.

mod call;
mod finish;
mod floats;
mod schedule;
mod sweep;

pub(crate) use self::call::{Call, Epilogue, Output, Thirds};
pub(crate) use self::floats::PackedDense;
use self::schedule::Schedule;
pub(super) use self::schedule::Shape;
pub(super) use self::schedule::is_balanced;
pub(super) use self::sweep::{Panels, Place, Start, Sweep, Work};
use super::int8::QuantizedDense;
use super::narrow::RowFormat;

/// A dense layer's weights, laid out for one method.
pub(crate) enum DenseWeights {
    Floats(PackedDense),
    Bytes(QuantizedDense),
}

impl DenseWeights {
    /// The form in which the layer reads its input, unless that is f32.
    pub fn format(&self) -> Option<&RowFormat> {
        match self {
            Self::Floats(dense) => dense.format(),
            Self::Bytes(dense) => Some(dense.format()),
        }
    }

    /// All that has been packed.
    pub fn panels(&self) -> &[f32] {
        match self {
            Self::Floats(dense) => dense.panels(),
            Self::Bytes(dense) => dense.panels(),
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

    /// The columns in a panel, if [`Self::apply`] can compute [`Thirds`] of such panels.
    pub fn panel_width(&self) -> Option<usize> {
        self.single_sweep().map(|shape| shape.width)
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

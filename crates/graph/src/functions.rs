//! Functions made of several primitives.
//!
//! Some are marked as composites. Their gradient has a closed form, which takes fewer passes over
//! memory than the chain rule through their parts. Engines see only primitives either way.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use diptych_ops::{Activation, Gate, KnownActivation};

use crate::graph::{Composite, Function};
use crate::{DType, Fused, Tensor, UnaryOp};

impl Tensor<'_> {
    /// `e` to the power of each element.
    pub fn exp(self) -> Self {
        self.unary(UnaryOp::Exp)
    }

    /// The natural logarithm.
    pub fn ln(self) -> Self {
        self.unary(UnaryOp::Log)
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub(crate) fn cos(self) -> Self {
        self.unary(UnaryOp::Cos)
    }

    pub(crate) fn sin(self) -> Self {
        self.unary(UnaryOp::Sin)
    }

    /// The sum over the last axis, which keeps size 1.
    pub fn row_sum(self) -> Self {
        self.sum(&[self.last_axis()]).insert_axis(self.last_axis())
    }

    /// The mean over the last axis, which keeps size 1.
    pub fn row_mean(self) -> Self {
        self.row_sum() * (1.0 / self.shape()[self.last_axis()] as f64)
    }

    /// The softmax over the last axis.
    pub fn softmax(self) -> Self {
        let weights = self.less_row_max().exp();
        self.composite(weights / weights.row_sum(), Function::Softmax)
    }

    /// The logarithm of the softmax over the last axis.
    pub fn log_softmax(self) -> Self {
        let shifted = self.less_row_max();
        shifted - shifted.exp().row_sum().ln()
    }

    /// `1 / (1 + e⁻ˣ)`.
    pub fn sigmoid(self) -> Self {
        (self * 0.5).unary(UnaryOp::Tanh) * 0.5 + 0.5
    }

    /// These i32 indices, with a new last axis of `count` truth values. An index outside it has none true.
    pub fn one_hot(self, count: usize) -> Self {
        self.insert_axis(self.rank()).equal(self.graph().iota(DType::I32, count))
    }

    /// The element of the last axis at each of `indices`, or 0 for an index outside it. That axis vanishes.
    pub fn pick(self, indices: Self) -> Self {
        let axis = self.last_axis();
        indices.one_hot(self.shape()[axis]).select(self, self.constant(0.0)).sum(&[axis])
    }

    /// The cross-entropy of these logits, along the last axis, with `classes`. A negative class gives 0.
    pub fn cross_entropy(self, classes: Self) -> Self {
        -self.log_softmax().pick(classes)
    }

    /// 1 where no logit along the last axis exceeds that of the class, and otherwise 0.
    pub fn predicts(self, classes: Self) -> Self {
        let best = self.max(&[self.last_axis()]).insert_axis(self.last_axis());
        self.equal(best).to_f32().pick(classes)
    }

    /// Zero mean and unit variance along the last axis: a layer norm without its weights.
    pub fn standardize(self, epsilon: f32) -> Self {
        let centred = self - self.row_mean();
        let inverse_deviation =
            ((centred * centred).row_mean() + f64::from(epsilon)).unary(UnaryOp::Rsqrt);
        self.composite(
            centred * inverse_deviation,
            Function::Standardize { inverse_deviation: inverse_deviation.id() },
        )
    }

    /// [`Self::standardize`] for when memory traffic sets the pace, as it does beside bf16 products.
    ///
    /// Both moments come from one pass, which loses digits if the mean dwarfs the deviation. They and
    /// the input are stored, because XLA otherwise recomputes a chain of norms in every consumer.
    pub(crate) fn standardize_in_one_pass(self, epsilon: f32) -> Self {
        let x = self.materialize();
        let mean = x.row_mean().materialize();
        let variance = ((x * x).row_mean() - mean * mean).maximum(x.constant(0.0));
        let inverse_deviation = (variance + f64::from(epsilon)).unary(UnaryOp::Rsqrt).materialize();
        x.composite(
            (x - mean) * inverse_deviation,
            Function::Standardize { inverse_deviation: inverse_deviation.id() },
        )
    }

    /// An activation function.
    pub fn activate(self, activation: Activation) -> Self {
        if activation == Activation::Identity || self.dtype() != DType::F32 {
            return self.activate_in_primitives(activation);
        }
        self.graph().fused(Fused::Activation(activation), &[self])
    }

    pub(crate) fn activate_in_primitives(self, activation: Activation) -> Self {
        match KnownActivation::of(activation) {
            KnownActivation::Identity => self,
            KnownActivation::GeluErf => self.composite(self * self.normal_cdf(), Function::GeluErf),
            KnownActivation::GeluTanh => {
                let inner =
                    (self + self * self * self * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
                self * (inner.unary(UnaryOp::Tanh) * 0.5 + 0.5)
            }
            KnownActivation::Relu => self.maximum(self.constant(0.0)),
            KnownActivation::Tanh => self.unary(UnaryOp::Tanh),
            KnownActivation::Silu => self * self.sigmoid(),
        }
    }

    /// These scores where `visible` is true, and elsewhere one so low that its softmax is 0.
    pub fn hide_unless(self, visible: Self) -> Self {
        // Finite, so that a row with nothing visible gives no NaN.
        visible.select(self, self.constant(-1e30))
    }

    /// The activation of one half of each row, times the other half.
    pub(crate) fn gated(self, activation: Activation, gate: Gate) -> Self {
        let [gates, values] = gate.split(self.halves());
        let product = (gates.activate(activation) * values).convert(self.dtype());
        self.composite(product, Function::Gated { activation, gate })
    }

    /// The two halves of the last axis, in f32.
    pub(crate) fn halves(self) -> [Self; 2] {
        let (axis, width) = (self.last_axis(), self.shape()[self.last_axis()]);
        [0..width / 2, width / 2..width].map(|columns| self.slice(axis, columns).to_f32())
    }

    /// The first element, as a scalar.
    pub(crate) fn first_element(self) -> Self {
        (0..self.rank()).fold(self, |part, axis| part.slice(axis, 0..1)).reshape(&[])
    }

    pub(crate) fn normal_cdf(self) -> Self {
        (self * FRAC_1_SQRT_2).unary(UnaryOp::Erf) * 0.5 + 0.5
    }

    fn less_row_max(self) -> Self {
        self - self.max(&[self.last_axis()]).stop_gradient().insert_axis(self.last_axis())
    }

    fn last_axis(self) -> usize {
        self.rank() - 1
    }

    pub(crate) fn composite(self, result: Self, function: Function) -> Self {
        self.graph().mark_composite(result.id(), Composite { input: self.id(), function });
        result
    }
}

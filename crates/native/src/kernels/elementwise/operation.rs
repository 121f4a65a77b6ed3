//! What one instruction of a loop does to its registers.

use diptych_graph::{BinaryOp, Comparison, DType, Dropout, UnaryOp};
use diptych_ops::Activation;
use pulp::Simd;

use super::register::{ROUND, Register};
use crate::kernels::functions::{activate, activation_gradient, erf, exp};
use crate::kernels::mask::Mask;
use crate::kernels::pairs::PairSet;
use crate::vector::Vector;

/// The most operands of any operation.
pub(crate) const MAX_OPERANDS: usize = 5;

/// How the 32 bits of a lane are read. A truth value is an unsigned 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Float,
    Signed,
    Unsigned,
}

impl Number {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::Bf16 => Self::Float,
            DType::I32 => Self::Signed,
            DType::U32 | DType::Bool => Self::Unsigned,
        }
    }

    /// The bits of the nearest number of this kind.
    pub fn bits(self, value: f64) -> u32 {
        match self {
            Self::Float => (value as f32).to_bits(),
            Self::Signed => (value as i32).cast_unsigned(),
            Self::Unsigned => value as u32,
        }
    }

    /// `a + b`. Integers wrap around.
    #[inline(always)]
    pub fn add<S: Simd>(self, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        if self == Self::Float { a + b } else { a.lanewise(b, u32::wrapping_add) }
    }

    /// The greater of `a` and `b`, or the one that is NaN.
    #[inline(always)]
    pub fn maximum<S: Simd>(self, a: Vector<S>, b: Vector<S>) -> Vector<S> {
        match self {
            Self::Float => {
                a.lanewise(b, |a, b| if float(a) > float(b) || float(a).is_nan() { a } else { b })
            }
            Self::Signed => a.lanewise(b, |a, b| signed(a).max(signed(b)).cast_unsigned()),
            Self::Unsigned => a.lanewise(b, u32::max),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Copy,
    /// To the nearest bf16.
    Round,
    ToFloat(Number),
    /// Towards zero.
    FromFloat(Number),
    Unary(UnaryOp),
    Binary(BinaryOp, Number),
    Compare(Comparison, Number),
    /// A product and then a sum, each rounded as if it stood alone.
    MultiplyAdd,
    Select,
    Activate(Activation),
    /// The second operand times the activation's slope at the first.
    ActivationGradient(Activation),
    /// The operands are x, each element's row number and column, and the two words of the random key.
    Dropout {
        dropout: Dropout,
        width: u32,
    },
}

/// An instruction's registers, for one tile.
pub(super) struct Operands {
    pub inputs: [Register; MAX_OPERANDS],
    pub result: *mut f32,
    /// The number of values.
    pub count: usize,
}

impl Operation {
    /// # Safety
    ///
    /// Each register that the operation takes must have the tile's values, rounded up to whole
    /// vectors, and the result must have room for as many. It may be one of the inputs.
    #[inline(always)]
    pub(super) unsafe fn apply<S: Simd>(
        self,
        simd: S,
        pairs: Option<PairSet>,
        operands: &Operands,
    ) {
        // A macro and not a closure, which might be compiled without the instruction set.
        macro_rules! map {
            (|$($input:ident),+| $value:expr) => {
                map!(@from 0, |$($input),+| $value)
            };
            (@from $first:expr, |$($input:ident),+| $value:expr) => {{
                let [$($input,)+ ..] = operands.inputs;
                let (result, count, mut at) = (operands.result, operands.count, $first);
                while at < count {
                    // SAFETY: the caller vouches for whole vectors up to `count`.
                    $(let $input = unsafe { $input.read(simd, at) };)+
                    let value: Vector<S> = $value;
                    // SAFETY: the caller vouches for the result's room.
                    unsafe { value.write(result.add(at)) };
                    at += S::F32_LANES;
                }
            }};
        }
        // For operations that cost less than the loop around them. A register's step is 0 if it is uniform.
        macro_rules! unrolled {
            (|$($input:ident),+| $value:expr) => {{
                let [$($input,)+ ..] = operands.inputs;
                $(let mut $input = ($input.start, S::F32_LANES & $input.index_mask);)+
                let (result, mut at) = (operands.result, 0);
                while at + ROUND * S::F32_LANES <= operands.count {
                    for vector in 0..ROUND {
                        // SAFETY: the caller vouches for whole vectors up to `count`.
                        $(let $input = unsafe { Vector::read(simd, $input.0.add(vector * $input.1)) };)+
                        let value: Vector<S> = $value;
                        // SAFETY: the caller vouches for the result's room.
                        unsafe { value.write(result.add(at + vector * S::F32_LANES)) };
                    }
                    $($input.0 = $input.0.wrapping_add(ROUND * $input.1);)+
                    at += ROUND * S::F32_LANES;
                }
                map!(@from at, |$($input),+| $value)
            }};
        }
        macro_rules! lanes {
            (|$a:ident| $bits:expr) => {
                map!(|a| a.lanewise(a, |$a, _| $bits))
            };
            (|$a:ident, $b:ident| $bits:expr) => {
                map!(|a, b| a.lanewise(b, |$a, $b| $bits))
            };
        }
        use {BinaryOp::*, Comparison::*, Number::*};
        match self {
            Self::Copy | Self::ToFloat(Float) | Self::FromFloat(Float) => map!(|x| x),
            Self::Round if let Some(pairs) = pairs => unrolled!(|x| pairs.zip(x.constant(0.0), x)),
            Self::Round => map!(|x| x.round_to_bf16()),
            Self::ToFloat(Signed) => lanes!(|x| (signed(x) as f32).to_bits()),
            Self::ToFloat(Unsigned) => lanes!(|x| (x as f32).to_bits()),
            Self::FromFloat(Signed) => lanes!(|x| (float(x) as i32).cast_unsigned()),
            Self::FromFloat(Unsigned) => lanes!(|x| float(x) as u32),
            Self::Unary(UnaryOp::Negate) => lanes!(|x| (-float(x)).to_bits()),
            Self::Unary(UnaryOp::Exp) => map!(|x| exp(x)),
            Self::Unary(UnaryOp::Log) => lanes!(|x| float(x).ln().to_bits()),
            Self::Unary(UnaryOp::Tanh) => map!(|x| activate(Activation::Tanh, x)),
            Self::Unary(UnaryOp::Erf) => map!(|x| erf(x)),
            Self::Unary(UnaryOp::Sqrt) => lanes!(|x| float(x).sqrt().to_bits()),
            Self::Unary(UnaryOp::Rsqrt) => lanes!(|x| float(x).sqrt().recip().to_bits()),
            Self::Unary(UnaryOp::Cos) => lanes!(|x| float(x).cos().to_bits()),
            Self::Unary(UnaryOp::Sin) => lanes!(|x| float(x).sin().to_bits()),
            Self::Binary(Add, Float) => unrolled!(|a, b| a + b),
            Self::Binary(Subtract, Float) => unrolled!(|a, b| a - b),
            Self::Binary(Multiply, Float) => unrolled!(|a, b| a * b),
            Self::MultiplyAdd => unrolled!(|a, b, c| a * b + c),
            Self::Binary(Divide, Float) => map!(|a, b| a / b),
            Self::Binary(Add, _) => lanes!(|a, b| a.wrapping_add(b)),
            Self::Binary(Subtract, _) => lanes!(|a, b| a.wrapping_sub(b)),
            Self::Binary(Multiply, _) => lanes!(|a, b| a.wrapping_mul(b)),
            // A division by zero sets every bit, as in XLA.
            Self::Binary(Divide, Signed) => lanes!(|a, b| match b {
                0 => u32::MAX,
                _ => signed(a).wrapping_div(signed(b)).cast_unsigned(),
            }),
            Self::Binary(Divide, Unsigned) => lanes!(|a, b| a.checked_div(b).unwrap_or(u32::MAX)),
            Self::Binary(Maximum, number) => map!(|a, b| number.maximum(a, b)),
            Self::Binary(Xor, _) => lanes!(|a, b| a ^ b),
            Self::Binary(ShiftRight, _) => lanes!(|a, b| a.unbounded_shr(b)),
            Self::Compare(Equal, Float) => lanes!(|a, b| (float(a) == float(b)).into()),
            Self::Compare(Equal, _) => lanes!(|a, b| (a == b).into()),
            Self::Compare(Less, Float) => lanes!(|a, b| (float(a) < float(b)).into()),
            Self::Compare(Less, Signed) => lanes!(|a, b| (signed(a) < signed(b)).into()),
            Self::Compare(Less, Unsigned) => lanes!(|a, b| (a < b).into()),
            Self::Select => map!(|truth, a, b| {
                let is_false = simd.equal_u32s(truth.bits(), simd.splat_u32s(0));
                a.with_bits(simd.select_u32s(is_false, b.bits(), a.bits()))
            }),
            // The common activation gets loops of its own, with no choice left inside.
            Self::Activate(Activation::GeluErf) => map!(|x| activate(Activation::GeluErf, x)),
            Self::Activate(activation) => map!(|x| activate(activation, x)),
            Self::ActivationGradient(Activation::GeluErf) => {
                map!(|x, upstream| activation_gradient(Activation::GeluErf, x, upstream))
            }
            Self::ActivationGradient(activation) => {
                map!(|x, upstream| activation_gradient(activation, x, upstream))
            }
            Self::Dropout { dropout, width } => {
                let [.., first, second] = operands.inputs;
                // SAFETY: the caller vouches for a value in each of the five registers.
                let words = unsafe { [(*first.start).to_bits(), (*second.start).to_bits()] };
                let mask = Mask::new(dropout.rate, dropout.salts, words);
                map!(|x, row, column| {
                    let start = simd.mul_u32s(row.bits(), simd.splat_u32s(width));
                    mask.keep(simd, simd.add_u32s(start, column.bits()), x * mask.scale)
                });
            }
        }
    }
}

#[inline(always)]
fn float(bits: u32) -> f32 {
    f32::from_bits(bits)
}

#[inline(always)]
fn signed(bits: u32) -> i32 {
    bits.cast_signed()
}

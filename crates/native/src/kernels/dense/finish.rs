//! What happens to a tile's sums while they are in the L1 cache: bias, residual and activation.

use diptych_ops::Activation;
use pulp::{Simd, WithSimd};

use crate::kernels::functions::{activate, rough_gelu};
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Rows that start `stride` apart. They are not borrowed, since a result may replace its own sums.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: *mut f32,
    pub stride: usize,
}

impl Rows {
    /// Rows that are only read.
    pub fn of(values: &[f32], stride: usize) -> Self {
        Self { start: values.as_ptr().cast_mut(), stride }
    }

    #[inline(always)]
    fn address(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.stride + column)
    }

    /// # Safety
    ///
    /// `count` values must be readable from this place.
    #[inline(always)]
    unsafe fn load<S: Simd>(self, simd: S, row: usize, column: usize, count: usize) -> Vector<S> {
        // SAFETY: the caller vouches for the values.
        Vector::load(simd, unsafe { std::slice::from_raw_parts(self.address(row, column), count) })
    }
}

/// The last step.
#[derive(Clone, Copy)]
pub(super) enum Last {
    Activate(Activation),
    RoughGelu,
    /// Multiplies by gates that have been activated.
    Times(Rows),
}

impl Last {
    pub fn activation(activation: Activation, is_rough: bool) -> Self {
        match activation {
            Activation::GeluErf if is_rough => Self::RoughGelu,
            _ => Self::Activate(activation),
        }
    }
}

/// `target = last(sums + terms)`.
pub(super) struct Finish {
    pub rows: usize,
    pub columns: usize,
    pub sums: Rows,
    pub terms: [Option<Rows>; 2],
    pub last: Last,
    pub target: Rows,
}

impl Finish {
    /// # Safety
    ///
    /// Every operand must have the rows and columns, and no other thread may use those of the target.
    pub unsafe fn run(self, set: InstructionSet) {
        set.run(Checked(&self));
    }

    #[inline(always)]
    fn with_terms<S: Simd, const N: usize>(&self, simd: S, terms: [Rows; N]) {
        // The common steps get loops of their own, with no choice left inside.
        match self.last {
            Last::Activate(Activation::Identity) => {
                self.each_row(simd, terms, Last::Activate(Activation::Identity))
            }
            Last::Activate(Activation::GeluErf) if N == 1 => {
                self.each_row(simd, terms, Last::Activate(Activation::GeluErf))
            }
            Last::RoughGelu if N <= 1 => self.each_row(simd, terms, Last::RoughGelu),
            other => self.each_row(simd, terms, other),
        }
    }

    #[inline(always)]
    fn each_row<S: Simd, const N: usize>(&self, simd: S, terms: [Rows; N], last: Last) {
        let Self { rows, columns, sums, target, .. } = *self;
        let (lanes, mut first) = (S::F32_LANES, 0);
        while first + lanes <= columns {
            for row in 0..rows {
                finish_vector(simd, (row, first, lanes), sums, terms, last, target);
            }
            first += lanes;
        }
        for row in if first < columns { 0..rows } else { 0..0 } {
            finish_vector(simd, (row, first, columns - first), sums, terms, last, target);
        }
    }
}

#[inline(always)]
fn finish_vector<S: Simd, const N: usize>(
    simd: S,
    (row, first, count): (usize, usize, usize),
    sums: Rows,
    terms: [Rows; N],
    last: Last,
    target: Rows,
) {
    // SAFETY: the place is within the rows and columns that the caller of `Finish::run` vouches for.
    unsafe {
        let mut value = sums.load(simd, row, first, count);
        for term in terms {
            value = value + term.load(simd, row, first, count);
        }
        let value = match last {
            Last::Activate(activation) => activate(activation, value),
            Last::RoughGelu => rough_gelu(value),
            Last::Times(gates) => gates.load(simd, row, first, count) * value,
        };
        value.store(std::slice::from_raw_parts_mut(target.address(row, first), count));
    }
}

/// Only [`Finish::run`] makes one.
struct Checked<'a>(&'a Finish);

impl WithSimd for Checked<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.0.terms {
            [None, None] => self.0.with_terms(simd, []),
            [Some(term), None] | [None, Some(term)] => self.0.with_terms(simd, [term]),
            [Some(first), Some(second)] => self.0.with_terms(simd, [first, second]),
        }
    }
}

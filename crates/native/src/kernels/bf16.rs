//! bf16 operands for inference, as words that hold two consecutive steps of a product's depth.

use pulp::Simd;

use super::floats::store_bf16;
use super::pairs::PairSet;
use crate::simd::InstructionSet;
use crate::vector::Vector;

/// Instructions for products of bf16 values.
#[derive(Clone, Copy)]
pub(crate) struct Bf16Set {
    pub set: InstructionSet,
    /// Without these, operands are rounded and stored alike, but widened to be multiplied.
    pub pairs: Option<PairSet>,
}

/// The methods on vectors take only those of [`Self::set`].
impl Bf16Set {
    /// The choices that go with `set` on this processor, the fastest first.
    pub fn available(set: InstructionSet) -> impl Iterator<Item = Self> {
        PairSet::of(set).map(Some).into_iter().chain([None]).map(move |pairs| Self { set, pairs })
    }

    /// Each lane of `first` paired with the same lane of `second`.
    #[inline(always)]
    pub fn zip<S: Simd>(self, first: Vector<S>, second: Vector<S>) -> Vector<S> {
        match self.pairs_for::<S>() {
            Some(pairs) => pairs.zip(first, second),
            None => first.round_to_bf16().shift_right(16).or_bits(second.round_to_bf16()),
        }
    }

    /// Fills `words` with pairs of neighbours among `values`. An odd last value is paired with zero.
    #[inline(always)]
    pub fn narrow<S: Simd>(self, simd: S, values: &[f32], words: &mut [f32]) {
        let (lanes, mut done) = (S::F32_LANES, 0);
        if let Some(pairs) = self.pairs_for::<S>() {
            for (both, words) in values.chunks_exact(2 * lanes).zip(words.chunks_exact_mut(lanes)) {
                let (first, second) = both.split_at(lanes);
                pairs.join(Vector::load(simd, first), Vector::load(simd, second)).store(words);
                done += 2 * lanes;
            }
        }
        let halves: &mut [u16] = bytemuck::cast_slice_mut(&mut words[..values.len().div_ceil(2)]);
        for (values, halves) in values[done..].chunks(lanes).zip(halves[done..].chunks_mut(lanes)) {
            store_bf16(Vector::load(simd, values), halves);
        }
    }

    /// Lets the compiler drop the instructions from the code for narrower vectors.
    #[inline(always)]
    fn pairs_for<S: Simd>(self) -> Option<PairSet> {
        self.pairs.filter(|_| Vector::<S>::IS_AVX512)
    }
}

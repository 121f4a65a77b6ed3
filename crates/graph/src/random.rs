//! Dropout masks from a hash of each element's index.
//!
//! The hash is plain integer arithmetic. So every engine draws the same mask, a resumed job needs
//! no generator state, and XLA fuses the draw into its consumer instead of storing random words.

use crate::{Array, BinaryOp, DType, Dropout, Fused, Graph, Tensor, TensorType};

/// The source of one pass's dropout masks. A copy draws the same masks again.
#[derive(Clone, Debug)]
pub struct RandomKey<'g> {
    words: [Tensor<'g>; 2],
    draws: u64,
}

impl<'g> RandomKey<'g> {
    /// Declares the key as the graph's next input.
    pub fn input(graph: &'g Graph) -> Self {
        let key = graph.input(TensorType::new(DType::U32, [2]));
        Self { words: [0, 1].map(|index| key.slice(0, index..index + 1).reshape(&[])), draws: 0 }
    }

    /// That input's value for pass number `pass` of the job with this `seed`.
    pub fn value(seed: u64, pass: u64) -> Array {
        Array::u32([2], halves(split_mix(split_mix(seed).wrapping_add(pass))).to_vec())
    }

    /// `x` with a share `rate` of its elements zeroed, and the rest scaled to keep the mean.
    ///
    /// `x` is a matrix, and the mask of each of its rows depends on that row's element of the u32 `numbers`.
    pub fn dropout(&mut self, x: Tensor<'g>, numbers: Tensor<'g>, rate: f32) -> Tensor<'g> {
        self.draw(rate).map_or(x, |(dropout, [first, second])| {
            x.graph().fused(Fused::Dropout(dropout), &[x, numbers, first, second])
        })
    }

    /// The pass's next mask and the key's words, unless `rate` is 0.
    pub(crate) fn draw(&mut self, rate: f32) -> Option<(Dropout, [Tensor<'g>; 2])> {
        assert!((0.0..1.0).contains(&rate), "a dropout rate of {rate}");
        (rate > 0.0).then(|| {
            self.draws += 1;
            (Dropout { rate, salts: halves(split_mix(self.draws)) }, self.words)
        })
    }
}

/// Dropout in primitives, given the words of the random key and the u32 `index` of each element of `x`.
pub(crate) fn apply_dropout<'g>(
    dropout: Dropout,
    words: [Tensor<'g>; 2],
    index: Tensor<'g>,
    x: Tensor<'g>,
) -> Tensor<'g> {
    let xor = |a: Tensor<'g>, b: Tensor<'g>| a.binary(BinaryOp::Xor, b);
    let fold = |x: Tensor<'g>, shift| xor(x, x.binary(BinaryOp::ShiftRight, x.constant(shift)));
    let [first, second] =
        [0, 1].map(|half| xor(words[half], words[half].constant(dropout.salts[half].into())));

    // The multipliers are those of MurmurHash3's finalizer, which make the high bits uniform.
    let bits = fold(xor(index, first), 16.0) * f64::from(0x85eb_ca6b_u32);
    let bits = fold(bits + second, 13.0) * f64::from(0xc2b2_ae35_u32);

    let rate = f64::from(dropout.rate);
    let dropped = bits.less(bits.constant((rate * 2f64.powi(32)).floor()));
    dropped.select(x.constant(0.0), x * (1.0 / (1.0 - rate)))
}

/// SplitMix64's output function (Steele, Lea and Flood 2014). Checkpoints rely on it, so it never changes.
pub fn split_mix(state: u64) -> u64 {
    let x = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

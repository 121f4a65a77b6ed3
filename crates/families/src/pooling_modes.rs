//! The names that sentence-transformers gives to poolings.

use diptych_ops::{KnownPooling, Pooling};

/// A pooling in the settings of a Pooling module.
#[derive(Clone, Copy, Debug)]
pub struct PoolingMode {
    /// The pooling.
    pub pooling: Pooling,
    /// Its name in `pooling_mode`.
    pub name: &'static str,
    /// The key that turns it on in older files.
    pub flag: &'static str,
}

/// Every mode, in the order in which the vectors of several flags are concatenated.
pub const POOLING_MODES: [PoolingMode; 6] = [
    mode(Pooling::First, "cls", "pooling_mode_cls_token"),
    mode(Pooling::Max, "max", "pooling_mode_max_tokens"),
    mode(Pooling::Mean, "mean", "pooling_mode_mean_tokens"),
    mode(Pooling::MeanSqrtLength, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    mode(Pooling::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    mode(Pooling::Last, "lasttoken", "pooling_mode_lasttoken"),
];

const fn mode(pooling: Pooling, name: &'static str, flag: &'static str) -> PoolingMode {
    PoolingMode { pooling, name, flag }
}

/// The index of `pooling` in [`POOLING_MODES`].
pub fn index_of(pooling: Pooling) -> usize {
    match KnownPooling::of(pooling) {
        KnownPooling::First => 0,
        KnownPooling::Max => 1,
        KnownPooling::Mean => 2,
        KnownPooling::MeanSqrtLength => 3,
        KnownPooling::WeightedMean => 4,
        KnownPooling::Last => 5,
    }
}

//! The few channels of the residual stream whose values dwarf the others'.
//!
//! In RoBERTa two channels are 20 to 50 times the usual size in every token, which would leave the
//! others three bits of a byte. Such channels also have unusual scales and shifts in the layer norms
//! (Kovaleva et al. 2021), so they can be found with no calibration data.

/// At most one channel in so many is kept in f32. Each costs as much as four in bytes.
const CHANNELS_PER_OUTLIER: usize = 96;

/// The root mean square of an outlier's distances from the other channels, in standard deviations.
const MIN_DISTANCE: f32 = 4.0;

/// The channels that lie furthest from the rest in `vectors`, the weights of all the norms of this width.
pub(crate) fn outlier_channels(width: usize, vectors: &[Vec<f32>]) -> Vec<usize> {
    let mut scores = vec![0.0; width];
    for vector in vectors {
        let mean = vector.iter().sum::<f32>() / width as f32;
        let squares = || vector.iter().map(|value| (value - mean).powi(2));
        let total = squares().sum::<f32>().max(f32::MIN_POSITIVE);
        scores.iter_mut().zip(squares()).for_each(|(score, square)| *score += square / total);
    }
    let least = MIN_DISTANCE.powi(2) * vectors.len() as f32 / width as f32;
    let mut channels = Vec::from_iter((0..width).filter(|&channel| scores[channel] >= least));
    channels.sort_by(|&a, &b| f32::total_cmp(&scores[b], &scores[a]));
    channels.truncate(width / CHANNELS_PER_OUTLIER);
    channels
}

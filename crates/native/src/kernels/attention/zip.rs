//! Pairing rows, so that each word has two steps of a product's depth.

use pulp::Simd;

use crate::vector::Vector;

/// Fills each row of `words` from two of `rows`. An odd last one is paired with zeros.
#[inline(always)]
pub(super) fn zip_rows<S: Simd>(
    simd: S,
    rows: &[f32],
    width: usize,
    words: &mut [f32],
    zip: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
) {
    for (both, words) in rows.chunks(2 * width).zip(words.chunks_mut(width)) {
        let (first, second) = both.split_at(width);
        for at in (0..width).step_by(S::F32_LANES) {
            let second = Vector::load(simd, second.get(at..).unwrap_or_default());
            zip(Vector::load(simd, &first[at..]), second).store(&mut words[at..]);
        }
    }
}

//! One mapping for all of a model's weights.
//!
//! In a mapping for each matrix, whatever did not fill a huge page would lie on small ones, which
//! are slow to fault in and crowd the TLB.

use crate::buffer::Aligned;

pub(crate) const PAGE: usize = 4 << 10;

/// The room that a piece of so many bytes takes.
pub(crate) fn padded_bytes(bytes: usize) -> usize {
    bytes.next_multiple_of(PAGE)
}

/// The bytes of an arena for pieces of these lengths, unless no machine could have them.
pub(crate) fn total_bytes(lens: &[usize]) -> Option<usize> {
    let add = |total: usize, len: &usize| {
        total.checked_add(len.checked_mul(size_of::<f32>())?.checked_next_multiple_of(PAGE)?)
    };
    lens.iter().try_fold(0, add).filter(|&total| total < isize::MAX as usize / 2)
}

/// Cuts `arena`, which has the [total](total_bytes) for `lens`, into its pieces.
pub(crate) fn cut(mut arena: Aligned, lens: &[usize]) -> Vec<Aligned> {
    lens.iter().map(|&len| arena.split_front(len, padded_bytes(len * size_of::<f32>()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_zeros_that_do_not_overlap() {
        let lens = [1500, 0, 1, 1024];
        let mut pieces = cut(Aligned::zeros(total_bytes(&lens).unwrap() / size_of::<f32>()), &lens);
        for (piece, len) in pieces.iter_mut().zip(lens) {
            assert!(piece.len() == len && piece.iter().all(|&value| value == 0.0));
            piece.fill(1.0);
        }
        assert_eq!(total_bytes(&[usize::MAX / 4]), None);
    }
}

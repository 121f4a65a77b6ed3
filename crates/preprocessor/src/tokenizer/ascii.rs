//! Reads 16 bytes of text as one number, to find where a word of ASCII ends with no branch for each byte.

use std::ops::RangeInclusive;

const ONES: u128 = u128::MAX / 255;
/// The bit of each byte that capitals lack. Digits have it.
pub(super) const LOWER_CASE: u128 = ONES * 0x20;

/// How many of `bytes`, from the lowest, are letters.
#[inline]
pub(super) fn leading_letters(bytes: u128) -> usize {
    leading(within(bytes | LOWER_CASE, b'a'..=b'z'))
}

/// How many of `bytes`, from the lowest, are letters or digits.
#[inline]
pub(super) fn leading_alphanumerics(bytes: u128) -> usize {
    leading(within(bytes | LOWER_CASE, b'a'..=b'z') | within(bytes, b'0'..=b'9'))
}

/// A number in which the top bit of each byte says whether that byte is in `range`.
#[inline]
fn within(bytes: u128, range: RangeInclusive<u8>) -> u128 {
    // In each byte of 7 bits, adding 128 − n sets the top bit if the byte is at least n.
    let at_least = |n: u8| (bytes & (ONES * 0x7f)) + ONES * u128::from(128 - n);
    at_least(*range.start()) & !at_least(range.end() + 1) & !bytes
}

#[inline]
fn leading(top_bits: u128) -> usize {
    (!top_bits & (ONES * 0x80)).trailing_zeros() as usize / 8
}

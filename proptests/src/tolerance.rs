//! The measure in which engines are held to a reference.

/// The largest difference, as a share of the largest expected value. Any NaN makes it NaN.
pub fn relative_error<'a>(
    actual: impl IntoIterator<Item = &'a f32>,
    expected: impl IntoIterator<Item = &'a f32>,
) -> f32 {
    let (actual, expected) = (Vec::from_iter(actual), Vec::from_iter(expected));
    assert_eq!(actual.len(), expected.len(), "the outputs differ in size");
    let difference = actual.iter().zip(&expected).map(|(&a, &b)| (a - b).abs());
    let largest = expected.iter().map(|value| value.abs()).fold(f32::MIN_POSITIVE, f32::max);
    difference.max_by(f32::total_cmp).expect("there is something to compare") / largest
}

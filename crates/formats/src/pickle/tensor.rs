//! Where the values of a strided tensor lie in its storage.

use crate::{ElementType, element};

/// A view of a storage, which other tensors may share.
#[derive(Debug)]
pub struct Tensor {
    pub(super) element_type: ElementType,
    pub(super) shape: Vec<usize>,
    /// The values between one index and the next, for each axis.
    pub(super) strides: Vec<usize>,
    /// The first value's place in the storage.
    pub(super) offset: usize,
    pub(super) storage: usize,
}

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its values.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// How many values it has, and how many of the storage's they stretch over, if a storage of `capacity` has them.
    /// A stride of 0 could make one value stand for any number, so the count must fit too.
    pub(super) fn extent(&self, capacity: usize) -> Option<(usize, usize)> {
        let count = element::count(&self.shape)?;
        if count == 0 {
            return Some((0, 0));
        }
        let span = self.axes().try_fold(1_usize, |span, (size, stride)| {
            span.checked_add(stride.checked_mul(size - 1)?)
        })?;
        (count <= capacity && self.offset.checked_add(span)? <= capacity).then_some((count, span))
    }

    pub(super) fn is_contiguous(&self) -> bool {
        self.axes()
            .try_fold(1, |step, (size, stride)| {
                (size == 1 || stride == step).then_some(step * size)
            })
            .is_some()
    }

    /// Where the value of this row-major `index` lies, after the first.
    pub(super) fn place(&self, index: usize) -> usize {
        self.axes()
            .fold((0, index), |(place, rest), (size, stride)| {
                (place + rest % size * stride, rest / size)
            })
            .0
    }

    /// Each axis's size and stride, innermost first.
    fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).rev()
    }
}

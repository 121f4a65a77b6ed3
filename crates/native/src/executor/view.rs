//! Tensors as strides over buffers, so that reshaping, slicing and broadcasting move nothing.

use smallvec::SmallVec;

/// A size or a stride for each axis.
pub(super) type Axes = SmallVec<[usize; 5]>;

/// Where a tensor's elements lie. Offsets and strides count elements, and an axis of size 1 has stride 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct View {
    pub buffer: usize,
    pub offset: usize,
    pub strides: Axes,
    /// Whether the buffer holds f32 values, which whoever reads them must round to bf16.
    pub rounds: bool,
}

impl View {
    /// All of a row-major buffer.
    pub fn whole(buffer: usize, shape: &[usize]) -> Self {
        let (mut strides, mut stride) = (Axes::from_elem(0, shape.len()), 1);
        for (own, &size) in strides.iter_mut().zip(shape).rev().filter(|&(_, &size)| size != 1) {
            *own = stride;
            stride *= size;
        }
        Self { buffer, offset: 0, strides, rounds: false }
    }

    /// Whether the elements are neighbours, in row-major order.
    pub fn is_contiguous(&self, shape: &[usize]) -> bool {
        matches!(runs(shape, &self.strides)[..], [] | [(_, 1)])
    }

    /// The offset after the furthest element.
    pub fn end(&self, shape: &[usize]) -> usize {
        if shape.contains(&0) {
            return 0;
        }
        let steps = shape.iter().zip(&self.strides).map(|(size, stride)| (size - 1) * stride);
        self.offset + steps.sum::<usize>() + 1
    }

    /// The tensor as `axes` of a shape of this `rank`, repeated along the others.
    pub fn broadcast(&self, axes: &[usize], rank: usize) -> Self {
        let mut strides = Axes::from_elem(0, rank);
        axes.iter().zip(&self.strides).for_each(|(&axis, &stride)| strides[axis] = stride);
        self.with(strides)
    }

    pub fn transpose(&self, permutation: &[usize]) -> Self {
        self.with(permutation.iter().map(|&axis| self.strides[axis]).collect())
    }

    pub fn slice(&self, axis: usize, start: usize, size: usize) -> Self {
        let mut part = self.clone();
        part.offset += start * self.strides[axis];
        if size == 1 {
            part.strides[axis] = 0;
        }
        part
    }

    /// The same elements in another shape, unless no strides can give that.
    pub fn reshape(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        let mut runs = runs(from, &self.strides);
        let mut strides = Axes::from_elem(0, to.len());
        for (own, &size) in strides.iter_mut().zip(to).rev().filter(|&(_, &size)| size > 1) {
            let (length, stride) = runs.pop().filter(|run| run.0.is_multiple_of(size))?;
            *own = stride;
            runs.extend((length != size).then_some((length / size, stride * size)));
        }
        Some(self.with(strides))
    }

    fn with(&self, strides: Axes) -> Self {
        Self { strides, ..*self }
    }
}

/// The size and stride of each longest run of axes that one stride can walk.
pub(super) fn runs(shape: &[usize], strides: &[usize]) -> SmallVec<[(usize, usize); 5]> {
    let mut runs = SmallVec::<[(usize, usize); 5]>::new();
    for (&size, &stride) in shape.iter().zip(strides).filter(|&(&size, _)| size != 1) {
        match runs.last_mut() {
            Some(last) if last.1 == size * stride => *last = (last.0 * size, stride),
            _ => runs.push((size, stride)),
        }
    }
    runs
}

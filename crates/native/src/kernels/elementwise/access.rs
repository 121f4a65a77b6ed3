//! Moving a tile between a tensor in memory and a register.

use std::ops::Range;
use std::slice;

use pulp::Simd;
use smallvec::SmallVec;

use super::register::Register;
use crate::kernels::floats::{Float, store_bf16};
use crate::kernels::pairs::PairSet;
use crate::prefetch::Rectangle;
use crate::vector::Vector;

/// A rectangle of one of a loop's matrices.
#[derive(Clone)]
pub(crate) struct Tile {
    /// The matrix's index over the loop's leading axes.
    pub matrix: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Where a loop finds each element of a tensor. Offsets and strides count elements.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Access {
    pub buffer: usize,
    pub is_bf16: bool,
    pub offset: usize,
    /// The size and stride of each leading axis.
    pub leading: SmallVec<[(usize, usize); 2]>,
    pub row_stride: usize,
    pub column_stride: usize,
}

/// A tile in memory.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub start: *mut u8,
    pub is_bf16: bool,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Access {
    /// Whether every element is the same one.
    pub(super) fn is_uniform(&self) -> bool {
        self.row_stride + self.column_stride == 0 && self.leading.iter().all(|axis| axis.1 == 0)
    }

    /// Whether it walks its buffer from the start, in a loop of one row.
    pub(super) fn is_flat(&self) -> bool {
        self.offset == 0 && self.column_stride == 1
    }

    /// Where `tile` lies, if the buffer starts at `address`.
    #[inline(always)]
    pub(super) fn place(&self, address: *mut u8, tile: &Tile) -> Place {
        let Self { is_bf16, row_stride, column_stride, .. } = *self;
        let mut offset =
            self.offset + tile.rows.start * row_stride + tile.columns.start * column_stride;
        let mut matrix = tile.matrix;
        for &(size, stride) in self.leading.iter().rev() {
            offset += matrix % size * stride;
            matrix /= size;
        }
        Place { start: address, is_bf16, row_stride, column_stride }.skip(offset)
    }
}

impl Place {
    #[inline(always)]
    pub fn skip(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements * self.element_bytes()), ..self }
    }

    #[inline(always)]
    fn element_bytes(self) -> usize {
        if self.is_bf16 { size_of::<u16>() } else { size_of::<f32>() }
    }

    /// Whether the tile is already laid out as a register is.
    #[inline(always)]
    pub fn is_dense(self, rows: usize, width: usize) -> bool {
        !self.is_bf16 && self.column_stride == 1 && (rows == 1 || self.row_stride == width)
    }

    /// Starts to fetch the tile, unless it repeats a row or a column, which will be in a cache.
    #[inline(always)]
    pub fn prefetch(self, rows: usize, width: usize) {
        if self.column_stride == 1 && (rows == 1 || self.row_stride > 0) {
            let size = self.element_bytes();
            Rectangle::new(self.start, rows, width * size, self.row_stride * size)
                .prefetch_rows(rows);
        }
    }

    /// The first element.
    ///
    /// # Safety
    ///
    /// It must be readable.
    #[inline(always)]
    pub unsafe fn first(self) -> f32 {
        // SAFETY: the caller vouches for the element.
        unsafe {
            match self.is_bf16 {
                true => f32::from_bits(u32::from(*self.start.cast::<u16>()) << 16),
                false => *self.start.cast(),
            }
        }
    }

    /// Copies the tile's rows into `register`, one after another.
    ///
    /// # Safety
    ///
    /// The tile must be readable, and `register` must have room for it and for one more vector.
    #[inline(always)]
    pub unsafe fn load<S: Simd>(self, simd: S, rows: usize, width: usize, register: *mut f32) {
        // SAFETY: reads stay within the tile. A last vector may reach past its row's end in the
        // register, where the next row replaces it or the spare vector takes it.
        unsafe {
            match (self.column_stride, self.is_bf16) {
                (1, false) => self.load_rows::<S, f32>(simd, rows, width, register),
                (1, true) => self.load_rows::<S, u16>(simd, rows, width, register),
                (0, _) => {
                    for row in 0..rows {
                        let value = Vector::splat(simd, self.skip(row * self.row_stride).first());
                        for vector in 0..width.div_ceil(S::F32_LANES) {
                            value.write(register.add(row * width + vector * S::F32_LANES));
                        }
                    }
                }
                (stride, _) => {
                    for row in 0..rows {
                        let (from, to) =
                            (self.skip(row * self.row_stride), register.add(row * width));
                        (0..width).for_each(|at| *to.add(at) = from.skip(at * stride).first());
                    }
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::load`], and the elements of a row must be neighbours of type `T`.
    #[inline(always)]
    unsafe fn load_rows<S: Simd, T: Float>(
        self,
        simd: S,
        rows: usize,
        width: usize,
        register: *mut f32,
    ) {
        for row in 0..rows {
            // SAFETY: the caller vouches for the row and for the register's spare vector.
            unsafe {
                let from = self.start.cast::<T>().add(row * self.row_stride);
                let (to, mut at) = (register.add(row * width), 0);
                while at + S::F32_LANES <= width {
                    T::read(simd, from.add(at)).write(to.add(at));
                    at += S::F32_LANES;
                }
                if at < width {
                    T::load(simd, slice::from_raw_parts(from.add(at), width - at))
                        .write(to.add(at));
                }
            }
        }
    }

    /// Copies `register` into the tile.
    ///
    /// # Safety
    ///
    /// `register` must hold the tile and one more vector, and nothing else may use the tile meanwhile.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(
        self,
        simd: S,
        pairs: Option<PairSet>,
        (rows, width): (usize, usize),
        register: Register,
        is_variable: bool,
    ) {
        let lanes = S::F32_LANES;
        let (step, whole) =
            if self.column_stride == 1 { (lanes, width / lanes * lanes) } else { (1, 0) };
        for row in 0..rows {
            let (row_start, mut at) = (self.skip(row * self.row_stride), 0);
            // SAFETY: each store is within the tile's row, and the register has a spare vector.
            unsafe {
                let (from, to) = (row * width, row_start.start.cast::<f32>());
                if self.is_bf16 {
                    while let Some(pairs) = pairs
                        && at + 2 * lanes <= whole
                    {
                        let second = register.read(simd, from + at + lanes);
                        pairs
                            .join(register.read(simd, from + at), second)
                            .write(to.cast::<u16>().add(at).cast());
                        at += 2 * lanes;
                    }
                    while at < whole {
                        let to = slice::from_raw_parts_mut(to.cast::<u16>().add(at), lanes);
                        store_bf16(register.read(simd, from + at), to);
                        at += lanes;
                    }
                } else if is_variable {
                    while at < whole {
                        let value = flush(register.read(simd, from + at));
                        // Most of a word table's state stays zero, and a line that is not written is not sent back to memory.
                        if !value.is_identical(Vector::read(simd, to.add(at))) {
                            value.write(to.add(at));
                        }
                        at += lanes;
                    }
                } else {
                    while at < whole {
                        register.read(simd, from + at).write(to.add(at));
                        at += lanes;
                    }
                }
                while at < width {
                    let (to, count) =
                        (row_start.skip(at * self.column_stride).start, step.min(width - at));
                    let value = register.read(simd, from + at);
                    let value = if is_variable { flush(value) } else { value };
                    match self.is_bf16 {
                        true => store_bf16(value, slice::from_raw_parts_mut(to.cast(), count)),
                        false => value.store(slice::from_raw_parts_mut(to.cast(), count)),
                    }
                    at += step;
                }
            }
        }
    }
}

/// Zeros in place of subnormal numbers. An idle weight's moments decay into those, and some
/// processors compute with them a hundred times more slowly.
#[inline(always)]
fn flush<S: Simd>(value: Vector<S>) -> Vector<S> {
    value.abs().if_below(f32::MIN_POSITIVE, value.constant(0.0), value)
}

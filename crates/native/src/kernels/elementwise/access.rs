//! Moving a tile between a tensor in memory and a register.

use std::ops::Range;
use std::slice;

use pulp::Simd;
use smallvec::SmallVec;

use crate::kernels::floats::{load_bf16, store_bf16};
use crate::simd::prefetch;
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
    pub fn is_register<S: Simd>(self, rows: usize, width: usize) -> bool {
        let is_dense = self.column_stride == 1 && (rows == 1 || self.row_stride == width);
        is_dense && !self.is_bf16 && (rows * width).is_multiple_of(S::F32_LANES)
    }

    /// Starts to fetch the tile, unless it repeats a row or a column, which will be in a cache.
    #[inline(always)]
    pub fn prefetch(self, rows: usize, width: usize) {
        if self.column_stride == 1 && (rows == 1 || self.row_stride > 0) {
            for row in 0..rows {
                let start = self.skip(row * self.row_stride).start;
                for at in (0..width * self.element_bytes()).step_by(64) {
                    prefetch(start.wrapping_add(at).cast());
                }
            }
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
        let lanes = S::F32_LANES;
        for row in 0..rows {
            let from = self.skip(row * self.row_stride);
            // SAFETY: reads stay within the row. A last vector may reach past the row's end in the
            // register, where the next row replaces it or the spare vector takes it.
            unsafe {
                let (to, mut at) = (register.add(row * width), 0);
                match (self.column_stride, self.is_bf16) {
                    (0, _) => {
                        let value = Vector::splat(simd, from.first());
                        while at < width {
                            value.write(to.add(at));
                            at += lanes;
                        }
                    }
                    (1, false) => {
                        let values = slice::from_raw_parts(from.start.cast(), width);
                        while at < width {
                            Vector::load(simd, &values[at..]).write(to.add(at));
                            at += lanes;
                        }
                    }
                    (1, true) => {
                        let values = slice::from_raw_parts(from.start.cast(), width);
                        while at < width {
                            load_bf16(simd, &values[at..]).write(to.add(at));
                            at += lanes;
                        }
                    }
                    (stride, _) => {
                        (0..width).for_each(|at| *to.add(at) = from.skip(at * stride).first());
                    }
                }
            }
        }
    }

    /// Copies `register` into the tile. With `FLUSHES`, subnormal numbers become zeros.
    ///
    /// # Safety
    ///
    /// `register` must hold the tile and one more vector, and nothing else may use the tile meanwhile.
    #[inline(always)]
    pub unsafe fn store<S: Simd, const FLUSHES: bool>(
        self,
        simd: S,
        rows: usize,
        width: usize,
        register: *const f32,
    ) {
        let step = if self.column_stride == 1 { S::F32_LANES } else { 1 };
        for row in 0..rows {
            let mut at = 0;
            while at < width {
                let to = self.skip(row * self.row_stride + at * self.column_stride).start;
                let count = step.min(width - at);
                // SAFETY: the `count` elements are within the tile, and the register has a spare vector.
                unsafe {
                    let mut value = Vector::read(simd, register.add(row * width + at));
                    if FLUSHES {
                        value = value.abs().if_below(f32::MIN_POSITIVE, value.constant(0.0), value);
                    }
                    match self.is_bf16 {
                        true => store_bf16(value, slice::from_raw_parts_mut(to.cast(), count)),
                        false => value.store(slice::from_raw_parts_mut(to.cast(), count)),
                    }
                }
                at += step;
            }
        }
    }
}

//! Any chain of elementwise operations as one pass over memory.
//!
//! A [`Loop`] takes its tensors a tile at a time. It loads the tile into registers, which are small
//! arrays in the L1 cache, runs each instruction over whole registers, and stores the results. So
//! an optimizer's update, whoever wrote it, reads and writes each weight once, and what follows a
//! product is done while the sums are still near.

mod access;
mod operation;
mod register;
mod zeros;

use pulp::{Simd, WithSimd};

use self::access::Place;
pub(crate) use self::access::{Access, Tile};
use self::operation::Operands;
pub(crate) use self::operation::{MAX_OPERANDS, Number, Operation};
pub(crate) use self::register::TILE_VALUES;
use self::register::{ROUND, Register};
pub(crate) use self::zeros::ZeroTiles;
use super::pairs::PairSet;
use super::rows::MIN_TASK_VALUES;
use super::tasks;
use crate::buffer::{Buffer, LINE, Scratch};
use crate::prefetch::prefetch;
use crate::simd::InstructionSet;

/// A register has a spare vector, so that a row's last one need not be cut short.
const REGISTER_VALUES: usize = TILE_VALUES + LINE;

static ZEROS: [f32; LINE] = [0.0; LINE];

/// The register that holds a product's sums. The loads' registers follow it, and then the results'.
pub(crate) const SUMS: usize = 0;

/// Instructions over some matrices of one size.
#[derive(Debug, Default)]
pub(crate) struct Loop {
    pub follows_product: bool,
    pub matrices: usize,
    pub rows: usize,
    pub columns: usize,
    pub loads: Vec<Load>,
    pub instructions: Vec<Instruction>,
    pub stores: Vec<Store>,
    pub registers: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Load {
    pub access: Access,
    /// If the tensor is a table, which of its rows stands for each of the loop's.
    pub lookup: Option<Lookup>,
    /// Whether every element is the same one.
    is_uniform: bool,
}

impl Load {
    pub fn new(access: Access, lookup: Option<Lookup>) -> Self {
        Self { is_uniform: lookup.is_none() && access.is_uniform(), access, lookup }
    }
}

/// The i32 indices of a table's rows. One outside the table takes the nearest row, as in XLA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lookup {
    pub buffer: usize,
    pub offset: usize,
    pub table_rows: usize,
}

#[derive(Debug)]
pub(crate) struct Instruction {
    pub operation: Operation,
    /// Those that the operation does not take repeat the first.
    pub operands: [usize; MAX_OPERANDS],
    pub result: usize,
}

#[derive(Debug)]
pub(crate) struct Store {
    pub register: usize,
    pub access: Access,
    /// Whether it is a variable's new value, in which subnormal numbers become zeros.
    pub is_variable: bool,
}

/// A loop and the memory that it runs on.
pub(crate) struct BoundLoop<'a> {
    code: &'a Loop,
    set: InstructionSet,
    pairs: Option<PairSet>,
    addresses: &'a [*mut u8],
    /// The flags of each buffer that is a variable.
    zeros: &'a [Option<&'a ZeroTiles>],
    /// Whether the loop's tiles are those of the flags.
    is_flat: bool,
    scratch: &'a Scratch,
}

// SAFETY: threads write through the addresses only in `Frame::run`, whose callers keep to their own tiles.
unsafe impl Sync for BoundLoop<'_> {}

/// One thread's registers for a loop.
pub(crate) struct Frame<'a> {
    bound: &'a BoundLoop<'a>,
    memory: Buffer<'a>,
    registers: Vec<Register>,
    /// The tiles that are read in place.
    streams: Vec<*const f32>,
}

impl<'a> BoundLoop<'a> {
    /// # Safety
    ///
    /// While it lives, each access of `code` must lie within the memory at its buffer's address, and
    /// nothing else may write that memory or read what is stored. An element that is stored may be
    /// loaded only for the same place in the loop.
    pub unsafe fn new(
        code: &'a Loop,
        set: InstructionSet,
        addresses: &'a [*mut u8],
        zeros: &'a [Option<&'a ZeroTiles>],
        scratch: &'a Scratch,
    ) -> Self {
        let is_flat = !code.follows_product && code.matrices * code.rows == 1;
        let bound = Self { code, set, pairs: PairSet::of(set), addresses, zeros, is_flat, scratch };
        for Store { access, .. } in &code.stores {
            if let (Some(zeros), None) = (zeros[access.buffer], bound.zeros_of(access)) {
                zeros.forget(0..usize::MAX);
            }
        }
        bound
    }

    /// Runs a loop that follows no product.
    pub fn run(&self) {
        let Loop { matrices, rows, columns, .. } = *self.code;
        if matrices * rows * columns == 0 {
            return;
        }
        let width = columns.min(TILE_VALUES);
        let height = rows.min(TILE_VALUES / width);
        let (across, down) = (columns.div_ceil(width), rows.div_ceil(height));
        let tile = |index: usize| {
            let (row, column) = (index / across % down * height, index % across * width);
            Tile {
                matrix: index / (across * down),
                rows: row..rows.min(row + height),
                columns: column..columns.min(column + width),
            }
        };
        let tiles = matrices * down * across;
        let fewest = MIN_TASK_VALUES.div_ceil(width * height);
        let per_task = fewest.max(tiles / (8 * rayon::current_num_threads()));
        tasks::for_each(0..tiles.div_ceil(per_task), |task| {
            let mut frame = self.frame();
            for index in task * per_task..tiles.min((task + 1) * per_task) {
                // SAFETY: each tile belongs to one task.
                unsafe { frame.run(&tile(index)) };
            }
        });
    }

    pub fn frame(&self) -> Frame<'_> {
        let mut memory = self.scratch.local().take(self.code.registers * REGISTER_VALUES);
        let origin = Tile { matrix: 0, rows: 0..1, columns: 0..1 };
        for (index, load) in (SUMS + 1..).zip(&self.code.loads).filter(|(_, load)| load.is_uniform)
        {
            // SAFETY: `new`'s caller vouches for the access.
            let value = unsafe { self.place(&load.access, &origin).first() };
            memory[index * REGISTER_VALUES + TILE_VALUES..][..LINE].fill(value);
        }
        let registers = vec![Register::full(std::ptr::null()); self.code.registers];
        Frame { bound: self, memory, registers, streams: Vec::new() }
    }

    /// Starts to fetch the memory that `tile` will read and write.
    #[inline]
    pub fn prefetch(&self, tile: &Tile) {
        let loads = self.code.loads.iter().map(|load| &load.access);
        for access in loads.chain(self.code.stores.iter().map(|store| &store.access)) {
            self.place(access, tile).prefetch(tile.rows.len(), tile.columns.len());
        }
    }

    /// The flags that follow the loop's tiles through `access`, if there are any.
    #[inline(always)]
    fn zeros_of(&self, access: &Access) -> Option<&ZeroTiles> {
        let zeros = self.zeros[access.buffer].filter(|_| self.is_flat && access.is_flat());
        zeros.filter(|zeros| zeros.len() == self.code.columns)
    }

    #[inline(always)]
    fn place(&self, access: &Access, tile: &Tile) -> Place {
        access.place(self.addresses[access.buffer], tile)
    }
}

impl Frame<'_> {
    /// Where a product puts its sums for the next tile, one row after another.
    pub fn sums(&mut self) -> &mut [f32] {
        &mut self.memory[SUMS * REGISTER_VALUES..][..REGISTER_VALUES]
    }

    /// # Safety
    ///
    /// No other frame may run any of the same elements meanwhile.
    pub unsafe fn run(&mut self, tile: &Tile) {
        let Loop { matrices, rows, columns, .. } = *self.bound.code;
        assert!(tile.matrix < matrices && tile.rows.end <= rows && tile.columns.end <= columns);
        assert!(tile.rows.len() * tile.columns.len() <= TILE_VALUES);
        self.bound.set.run(RunTile { frame: self, tile });
    }
}

/// Only [`Frame::run`] makes one, which has checked that the tile is in the loop and fits a register.
struct RunTile<'a, 'b> {
    frame: &'a mut Frame<'b>,
    tile: &'a Tile,
}

impl WithSimd for RunTile<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { frame: Frame { bound, memory, registers, streams }, tile } = self;
        let (code, rows, width) = (bound.code, tile.rows.len(), tile.columns.len());
        let memory = memory.as_mut_ptr();
        let own = |index: usize| memory.wrapping_add(index * REGISTER_VALUES);
        // A uniform value lies in the spare vector, where a result that replaces it does not reach.
        let spare = |index: usize| own(index).wrapping_add(TILE_VALUES);
        let (count, pairs) = (rows * width, bound.pairs.filter(|_| S::F32_LANES == LINE));
        registers[SUMS] = Register::full(own(SUMS));
        streams.clear();

        for (index, Load { access, lookup, is_uniform }) in (SUMS + 1..).zip(&code.loads) {
            if *is_uniform {
                registers[index] = Register::uniform(spare(index));
                continue;
            }
            registers[index] = Register::full(own(index));
            if let Some(Lookup { buffer, offset, table_rows }) = *lookup {
                let indices = bound.addresses[buffer].cast::<i32>().wrapping_add(offset);
                let table = bound.place(access, &Tile { rows: 0..1, ..tile.clone() });
                for (at, row) in tile.rows.clone().enumerate() {
                    // SAFETY: there is an index for each row, and it is held within the table.
                    unsafe {
                        let row = (*indices.add(row)).max(0) as usize;
                        let row = table.skip(row.min(table_rows - 1) * access.row_stride);
                        row.load(simd, 1, width, own(index).add(at * width));
                    }
                }
                continue;
            }
            let zeros = bound.zeros_of(access);
            if zeros.is_some_and(|zeros| zeros.covers(tile.columns.start)) {
                registers[index] = Register::uniform(ZEROS.as_ptr());
                continue;
            }
            let place = bound.place(access, tile);
            if place.is_dense(rows, width) && count.is_multiple_of(ROUND * S::F32_LANES) {
                // SAFETY: `BoundLoop::new`'s caller vouches for the access, which has whole rounds of vectors.
                registers[index] = unsafe { Register::in_place(simd, place.start.cast(), count) };
                if !zeros.is_some_and(|zeros| zeros.covers(tile.columns.end)) {
                    streams.push(place.start.cast());
                }
            } else {
                // SAFETY: `BoundLoop::new`'s caller vouches for the access, and the tile fits a register.
                unsafe { place.load(simd, rows, width, own(index)) };
            }
        }

        // A tensor that is read in place goes on in the next tile. Each instruction fetches a share
        // of that, so that the memory is busy while the arithmetic is done.
        let share = count.div_ceil(code.instructions.len().max(1)).next_multiple_of(LINE);
        let mut fetched = 0;
        for &Instruction { operation, operands, result } in &code.instructions {
            let end = count.min(fetched + share);
            for &start in &*streams {
                (fetched..end)
                    .step_by(LINE)
                    .for_each(|at| prefetch(start.wrapping_add(count + at)));
            }
            fetched = end;

            let mut inputs = [registers[SUMS]; MAX_OPERANDS];
            inputs
                .iter_mut()
                .zip(operands)
                .for_each(|(input, operand)| *input = registers[operand]);
            let is_uniform = inputs.iter().fold(0, |any, input| any | input.index_mask) == 0;
            let (start, count) = if is_uniform { (spare(result), 1) } else { (own(result), count) };
            registers[result] =
                if is_uniform { Register::uniform(start) } else { Register::full(start) };
            // SAFETY: a register is the frame's own, or else memory that holds whole rounds of vectors.
            unsafe { operation.apply(simd, pairs, &Operands { inputs, result: start, count }) };
        }

        // Stores come last, and only from the frame's own registers, so a loop may update in place.
        for &Store { register, ref access, is_variable } in &code.stores {
            let register = registers[register];
            if let Some(zeros) = bound.zeros_of(access) {
                // SAFETY: every register has a first value.
                let is_zero = register.index_mask == 0 && unsafe { *register.start }.to_bits() == 0;
                if is_zero && zeros.covers(tile.columns.start) {
                    continue;
                }
                zeros.set(tile.columns.start, is_zero);
            }
            let place = bound.place(access, tile);
            // SAFETY: `BoundLoop::new`'s caller vouches for the access, and `Frame::run`'s has the tile to itself.
            unsafe { place.store(simd, pairs, (rows, width), register, is_variable) };
        }
    }
}

//! The memory of an executor's variables.

use std::io;
use std::ops::Range;

use diptych_graph::{DType, TensorType, VariableId};

use crate::buffer::{Aligned, LINE};
use crate::kernels::elementwise::ZeroTiles;

/// Variables share blocks of this many values, so that small ones lie on huge pages too.
const BLOCK_LEN: usize = 16 << 20;
/// The gap after each variable. Without it, a weight and its moments would compete for the same cache sets.
const GAP: usize = 5 * LINE;

#[derive(Default)]
pub(super) struct Variables {
    blocks: Vec<Aligned>,
    /// Where the next variable would start in the last block.
    used: usize,
    places: Vec<Place>,
}

struct Place {
    tensor_type: TensorType,
    block: usize,
    values: Range<usize>,
    zeros: ZeroTiles,
}

impl Variables {
    /// A new variable of zeros, whose pages are not touched.
    pub fn create(&mut self, shape: &[usize]) -> io::Result<VariableId> {
        let tensor_type = TensorType::new(DType::F32, shape);
        let len = tensor_type.element_count();
        if self.blocks.last().is_none_or(|block| self.used + len > block.len()) {
            let start = self.places.len() % LINE * GAP;
            self.blocks.push(Aligned::try_zeros((start + len).max(BLOCK_LEN))?);
            self.used = start;
        }
        let (block, values) = (self.blocks.len() - 1, self.used..self.used + len);
        self.used += len.next_multiple_of(LINE) + GAP;
        self.places.push(Place { tensor_type, block, values, zeros: ZeroTiles::new(len) });
        Ok(VariableId(self.places.len() - 1))
    }

    pub fn type_of(&self, variable: VariableId) -> Option<&TensorType> {
        self.places.get(variable.0).map(|place| &place.tensor_type)
    }

    pub fn values(&self, variable: VariableId) -> &[f32] {
        let Place { block, values, .. } = &self.places[variable.0];
        &self.blocks[*block][values.clone()]
    }

    pub fn assign(&mut self, variable: VariableId, new: &[f32]) {
        let Place { block, values, zeros, .. } = &self.places[variable.0];
        zeros.forget(0..new.len());
        self.blocks[*block][values.clone()].copy_from_slice(new);
    }

    /// What is known of a variable's zeros. Whoever writes through its address must keep that true.
    pub fn zeros(&self, variable: VariableId) -> &ZeroTiles {
        &self.places[variable.0].zeros
    }

    /// Where each variable starts. The addresses are valid until a variable is next created, read or assigned.
    pub fn addresses(&mut self) -> Vec<*mut f32> {
        let blocks = Vec::from_iter(self.blocks.iter_mut().map(|block| block.as_mut_ptr()));
        let address = |place: &Place| blocks[place.block].wrapping_add(place.values.start);
        self.places.iter().map(address).collect()
    }
}

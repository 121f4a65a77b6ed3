//! The coordinates of a launch's tokens, from which dropout draws its masks.
//!
//! Each token has a row and a place in a notional layout whose rows have a fixed length. A mask
//! depends on those alone, and not on where the token lies in its launch.

use crate::{Array, DType, Graph, PackedShape, Packing, Tensor, TensorType};

/// Where one sequence lies in the notional layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The row of its tokens.
    pub row: usize,
    /// The place of its first token in that row.
    pub place: usize,
    /// Its number in a tensor with a row for each sequence.
    pub number: usize,
}

impl Origin {
    /// The origin of a sequence that has row number `row` to itself.
    pub fn of_row(row: usize) -> Self {
        Self { row, place: 0, number: row }
    }

    /// The origin of each of a launch's sequences, if the notional layout is the launch itself.
    pub fn in_launch(packing: &Packing<'_>) -> Vec<Self> {
        let length = packing.shape().row_length;
        Vec::from_iter(packing.places().iter().map(|place| Self {
            row: place.tokens.start / length,
            place: place.tokens.start % length,
            number: place.slot,
        }))
    }
}

/// A launch's coordinates inside a graph. All are u32.
#[derive(Clone, Copy, Debug)]
pub struct Coordinates<'g> {
    /// The length of a notional row.
    row_length: u32,
    rows: Tensor<'g>,
    places: Tensor<'g>,
    token_numbers: Tensor<'g>,
    sequence_numbers: Tensor<'g>,
}

impl<'g> Coordinates<'g> {
    /// Declares the coordinates as the graph's next input, in notional rows of `row_length` tokens.
    pub fn input(graph: &'g Graph, shape: PackedShape, row_length: usize) -> Self {
        let (tokens, length) = (shape.tokens(), 2 * shape.tokens() + shape.slots());
        let input = graph.input(TensorType::new(DType::U32, [length]));
        let [rows, places, sequence_numbers] =
            [0..tokens, tokens..2 * tokens, 2 * tokens..length].map(|part| input.slice(0, part));
        let token_numbers = rows * row_length as f64 + places;
        Self { row_length: row_length as u32, rows, places, token_numbers, sequence_numbers }
    }

    /// That input's value, given the origin of each of the launch's [places](Packing::places).
    pub fn value(packing: &Packing<'_>, origins: &[Origin]) -> Array {
        assert_eq!(origins.len(), packing.places().len(), "each sequence needs an origin");
        let tokens = packing.shape().tokens();
        let mut values = vec![0; 2 * tokens + packing.shape().slots()];
        for (place, origin) in packing.places().iter().zip(origins) {
            for (token, at) in place.tokens.clone().zip(origin.place..) {
                values[token] = origin.row as u32;
                values[tokens + token] = at as u32;
            }
            values[2 * tokens + place.slot] = origin.number as u32;
        }
        Array::u32([values.len()], values)
    }

    /// The number of each row of a matrix with `height` rows, for tokens or for sequences.
    pub(crate) fn numbers(&self, height: usize, per_sequence: bool) -> Tensor<'g> {
        let numbers = if per_sequence { self.sequence_numbers } else { self.token_numbers };
        if numbers.shape() == [height] {
            return numbers;
        }
        // A loss has rearranged the rows, so they are counted on from the launch's first.
        numbers.graph().iota(DType::U32, height) + numbers.slice(0, 0..1)
    }

    /// How far the index of attention's mask moves from one head to the next.
    ///
    /// The index wraps at 2³², so with rows of 8,192 tokens a mask recurs after 64 heads, in another example.
    pub(crate) fn head_stride(&self) -> u32 {
        self.row_length.wrapping_mul(self.row_length)
    }

    /// For each token, the index in attention's mask at which its first head looks at the token itself.
    pub(crate) fn diagonal(&self, heads: usize) -> Tensor<'g> {
        let row_stride = self.head_stride().wrapping_mul(heads as u32);
        self.rows * f64::from(row_stride) + self.places * f64::from(self.row_length + 1)
    }
}

//! The layout of a product's right-hand matrix.

use std::ops::Range;

use super::Method;

/// A `[depth, columns]` matrix cut into panels as wide as a tile, each row-major and contiguous,
/// so that a tile reads it front to back. The last panel is filled up to whole vectors with zeros.
#[derive(Clone, Copy)]
pub(super) struct PanelLayout {
    pub depth: usize,
    pub columns: usize,
    lanes: usize,
    full_width: usize,
}

/// One panel of a [`PanelLayout`].
pub(super) struct Panel {
    /// The matrix's columns that it holds.
    pub columns: Range<usize>,
    /// The length of its rows, with the filling.
    pub width: usize,
    /// Where it lies in the packed values.
    pub values: Range<usize>,
}

impl PanelLayout {
    pub fn new(method: Method, depth: usize, columns: usize) -> Self {
        Self { depth, columns, lanes: method.set.lanes(), full_width: method.tile_width() }
    }

    /// The number of columns, with the filling.
    pub fn padded_columns(self) -> usize {
        self.columns.next_multiple_of(self.lanes)
    }

    /// The number of packed values.
    pub fn len(self) -> usize {
        self.depth * self.padded_columns()
    }

    pub fn panel_count(self) -> usize {
        self.columns.div_ceil(self.full_width)
    }

    pub fn panel(self, index: usize) -> Panel {
        let first = index * self.full_width;
        let width = self.full_width.min(self.padded_columns() - first);
        Panel {
            columns: first..self.columns.min(first + width),
            width,
            values: first * self.depth..(first + width) * self.depth,
        }
    }

    pub fn panels(self) -> impl Iterator<Item = Panel> {
        (0..self.panel_count()).map(move |index| self.panel(index))
    }

    /// Packs a matrix whose rows start `stride` apart in `source`.
    pub fn pack(self, source: &[f32], stride: usize, packed: &mut [f32]) {
        for panel in self.panels() {
            for (step, row) in packed[panel.values].chunks_exact_mut(panel.width).enumerate() {
                let (values, filling) = row.split_at_mut(panel.columns.len());
                values.copy_from_slice(&source[step * stride..][panel.columns.clone()]);
                filling.fill(0.0);
            }
        }
    }

    /// Packs a matrix whose columns start `stride` apart in `source`.
    pub fn pack_transposed(self, source: &[f32], stride: usize, packed: &mut [f32]) {
        // A few columns at a time: one would store single values, and all would thrash the cache.
        const GROUP: usize = 4;
        let zeros = vec![0.0; self.depth];
        for panel in self.panels() {
            for offset in (0..panel.width).step_by(GROUP) {
                let group: [&[f32]; GROUP] = std::array::from_fn(|index| {
                    let column = panel.columns.start + offset + index;
                    let values =
                        if column < self.columns { &source[column * stride..] } else { &zeros };
                    &values[..self.depth]
                });
                let rows = packed[panel.values.clone()].chunks_exact_mut(panel.width);
                for (step, row) in (0..self.depth).zip(rows) {
                    row[offset..offset + GROUP].copy_from_slice(&group.map(|column| column[step]));
                }
            }
        }
    }
}

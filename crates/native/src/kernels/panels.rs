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
        // Both widths are powers of two, and a division would show in attention on short texts.
        (self.columns + self.lanes - 1) & !(self.lanes - 1)
    }

    /// The number of packed values.
    pub fn len(self) -> usize {
        self.depth * self.padded_columns()
    }

    pub fn panel_count(self) -> usize {
        (self.columns + self.full_width - 1) >> self.full_width.ilog2()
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

    /// Packs a matrix whose columns start `stride` apart in `source`.
    pub fn pack_transposed(self, source: &[f32], stride: usize, packed: &mut [f32]) {
        for panel in self.panels() {
            let packed = &mut packed[panel.values.clone()];
            let whole = panel.columns.len() / SQUARE * SQUARE;
            if panel.columns.len() < panel.width {
                packed.fill(0.0);
            }
            for (run, packed) in packed.chunks_mut(RUN * panel.width).enumerate() {
                let steps = packed.len() / panel.width;
                let column = |offset| {
                    &source[(panel.columns.start + offset) * stride + run * RUN..][..steps]
                };
                for offset in (0..whole).step_by(SQUARE) {
                    let columns =
                        [0, 1, 2, 3].map(|index| column(offset + index).as_chunks::<SQUARE>());
                    let [(a, _), (b, _), (c, _), (d, _)] = columns;
                    let mut at = offset;
                    for (((a, b), c), d) in a.iter().zip(b).zip(c).zip(d) {
                        for row in transposed([*a, *b, *c, *d]) {
                            packed[at..at + SQUARE].copy_from_slice(&row);
                            at += panel.width;
                        }
                    }
                    for step in 0..steps % SQUARE {
                        let row = columns.map(|(_, rest)| rest[step]);
                        packed[at + step * panel.width..][..SQUARE].copy_from_slice(&row);
                    }
                }
                for offset in whole..panel.columns.len() {
                    for (step, &value) in column(offset).iter().enumerate() {
                        packed[step * panel.width + offset] = value;
                    }
                }
            }
        }
    }
}

/// The steps of depth that are packed together. Their lines stay in the L1 cache until every column is in them.
const RUN: usize = 64;

/// A few columns are transposed at a time: one would store single values, and all would thrash the cache.
const SQUARE: usize = 4;

#[inline(always)]
fn transposed(square: [[f32; SQUARE]; SQUARE]) -> [[f32; SQUARE]; SQUARE] {
    #[cfg(target_arch = "x86_64")]
    {
        let [mut a, mut b, mut c, mut d] = bytemuck::cast(square);
        // SAFETY: every x86-64 has SSE.
        unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        bytemuck::cast([a, b, c, d])
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|row| square.map(|column| column[row]))
}

//! What sets one kernel for tiles of bytes apart from another.

use super::tile::Tile;

/// A function for tiles, and what it needs of their operands.
pub(super) struct Kernel {
    /// The extension with dot products that it uses.
    pub extension: Option<&'static str>,
    pub rows: usize,
    pub width: usize,
    /// The consecutive words of a panel that belong to one column.
    pub run_words: usize,
    /// Whether four products share a 16-bit sum, which the weights must keep from saturating.
    pub has_short_sums: bool,
    pub takes_signed_rows: bool,
    /// It needs the kernel's instructions, and the output that its tile describes.
    pub multiply: unsafe fn(Tile<'_>),
}

impl Kernel {
    pub const fn new(rows: usize, width: usize, multiply: unsafe fn(Tile<'_>)) -> Self {
        let (has_short_sums, takes_signed_rows) = (false, false);
        Self {
            extension: None,
            rows,
            width,
            run_words: 1,
            has_short_sums,
            takes_signed_rows,
            multiply,
        }
    }
}

//! [`Fused::Attention`](crate::Fused::Attention) in primitives.
//!
//! R = rows, L = tokens in a row, A = heads, D = a head's width.
//!
//! A short row is one rectangle of scores. A long row is cut into several, so that its memory grows
//! with L and not with L²: a narrow window makes a band of small rectangles, and anything else makes
//! blocks of queries, which are computed one after another.

mod band;
mod blocks;
mod offsets;
mod rectangle;
#[cfg(test)]
mod tests;

use self::band::Band;
use self::blocks::Blocks;
use self::rectangle::Rectangle;
use crate::packing::LONGEST_SHORT_ROW;
use crate::{Attention, Tensor};

/// The most queries in a block, and the most keys in a rectangle of a band.
const BLOCK: usize = 512;

/// How a row's scores are cut up.
enum Layout {
    Whole,
    Band(Band),
    Blocks(Blocks),
}

impl Layout {
    fn of(node: Attention, qkv: Tensor<'_>) -> Self {
        let length = qkv.shape()[1];
        match node.window.map(Band::new) {
            Some(band) if length > BLOCK && band.keys() <= BLOCK => Self::Band(band),
            // Blocks cost training a second forward pass, and would save a short row little memory.
            _ if length > LONGEST_SHORT_ROW => Self::Blocks(Blocks::new(length, BLOCK)),
            _ => Self::Whole,
        }
    }
}

/// The node's result.
pub(crate) fn forward<'g>(node: Attention, operands: &[Tensor<'g>]) -> Tensor<'g> {
    let whole = Rectangle::whole(node, operands);
    let context = match Layout::of(node, operands[0]) {
        Layout::Whole => whole.attend(),
        Layout::Band(band) => band.attend(whole),
        Layout::Blocks(blocks) => blocks.attend(whole),
    };
    context.transpose(&[0, 2, 1, 3])
}

/// The gradient of each operand, if the row has blocks. Otherwise the chain rule gives them.
pub(crate) fn gradients_by_blocks<'g>(
    node: Attention,
    operands: &[Tensor<'g>],
    upstream: Tensor<'g>,
) -> Option<Vec<Option<Tensor<'g>>>> {
    let Layout::Blocks(blocks) = Layout::of(node, operands[0]) else { return None };
    let whole = Rectangle::whole(node, operands);
    let gradients = blocks.gradients(whole, upstream.transpose(&[0, 2, 1, 3]));
    let (by_role, learned) = gradients.split_at(3);
    let by_role = by_role.iter().map(|part| part.transpose(&[0, 2, 1, 3]).insert_axis(2));
    let of_qkv = Tensor::concat(&Vec::from_iter(by_role), 2);
    Some([Some(of_qkv), None].into_iter().chain(learned.iter().copied().map(Some)).collect())
}

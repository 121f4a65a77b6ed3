//! Scaled dot-product attention for inference, in memory that is linear in the length.

mod blocked;
mod disentangled;
mod integers;
mod operands;
mod positions;
mod precision;
mod product;
mod projection;
mod rotary;
mod scores;
mod sequences;
mod short;
mod softmax;
mod transpose;
mod zip;

pub(crate) use self::disentangled::ProjectedPositions;
pub(crate) use self::operands::Attention;
pub(crate) use self::positions::PositionCache;
pub(crate) use self::projection::{project_and_attend, task_width};
pub(crate) use self::sequences::apply;

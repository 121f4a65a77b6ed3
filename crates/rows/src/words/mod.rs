//! The words of a text, for tagging.

mod alignment;
mod spacing;

pub use alignment::Word;
pub(crate) use alignment::{windows, words};
pub(crate) use spacing::Spaced;
pub use spacing::splits_chinese;

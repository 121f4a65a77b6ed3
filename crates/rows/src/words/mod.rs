//! The words of a text, for tagging.

mod alignment;
mod spacing;
mod windows;

pub(crate) use alignment::words;
pub use alignment::{Word, own_words};
pub(crate) use spacing::Spaced;
pub use spacing::splits_chinese;
pub use windows::WordWindows;

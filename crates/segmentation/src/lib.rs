//! Cuts text into sentences, words and search terms, in English and Chinese, with no model.

mod sentences;
mod units;

pub use sentences::{ends_in_abbreviation, sentences};
pub use units::{Kind, Unit, content_keys, fold, is_ideograph, is_unspaced, terms, units};

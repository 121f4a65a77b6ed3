//! Turns strings into an encoder's input tensors.
//!
//! [`Preprocessor::preprocess`] does it in one call. For pairs, or to edit tokens on the way, use the two steps:
//!
//! ```
//! # use diptych_preprocessor::Preprocessor;
//! # let handle = concat!(env!("CARGO_MANIFEST_DIR"), "/../../artifacts/v1");
//! let preprocessor = Preprocessor::load(handle)?;
//! let mut premises = preprocessor.tokenize(&["The ferry left at dawn."])?;
//! let hypotheses = preprocessor.tokenize(&["It was early."])?;
//! premises[0].truncate_to_whole_words(8);
//! let inputs = preprocessor.bert_pack_inputs(&[premises, hypotheses], 24)?;
//! assert_eq!(inputs.input_word_ids().dim(), (1, 24));
//! # Ok::<(), diptych_preprocessor::Error>(())
//! ```

mod decode;
mod error;
mod inputs;
mod layout;
mod notices;
mod pack;
mod preprocessor;
mod tokenized;
mod tokenizer;
mod truncate;

pub use decode::{decode, is_special};
pub use diptych_artifact::preprocessor::Truncator;
pub use error::Error;
pub use inputs::EncoderInputs;
pub use layout::{PackedRow, RowLayout};
pub use pack::{
    pack_row, pad_rows, pad_to_longest, prompt_of, prompted, row_layout, truncating_left,
    with_prompt,
};
pub use preprocessor::{
    Preprocessor, SpecialTokens, config_of, expecting_masks, load_part, load_part_with, save_part,
    without_quoting,
};
pub use tokenized::{Tokenized, TokenizedText};
pub use tokenizer::sentence_piece::character_map_of;
pub use tokenizer::unicode::{is_ideograph, is_punctuation};

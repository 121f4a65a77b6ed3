//! From strings to an encoder's inputs.

pub use diptych_preprocessor::{
    EncoderInputs, Error, Preprocessor, SpecialTokens, Tokenized, TokenizedText, Truncator,
};

//! The configuration and files of a preprocessor artifact.

mod character_map;
mod config;
mod files;
mod word_piece;

pub use character_map::CharacterMap;
pub use config::{
    Dialect, PairLayout, PreprocessorConfig, SentencePieceRules, SpecialIds, Truncator,
};
pub use files::{PreprocessorFiles, TOKENIZER_FILE};
pub use word_piece::{WordPiece, WordPieceError};

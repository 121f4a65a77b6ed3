//! The tokenizer classes of transformers.

use diptych_artifact::preprocessor::PairLayout;

/// What one of transformers' tokenizer classes builds.
#[derive(Clone, Copy, Debug)]
pub struct Tokenizer {
    /// How it cuts text into tokens.
    pub algorithm: Algorithm,
    /// Its defaults for `cls_token`, `sep_token`, `pad_token`, `mask_token` and `unk_token`.
    pub special_tokens: [&'static str; 5],
    /// How it joins two texts.
    pub pair_layout: PairLayout,
    /// Whether its default `model_input_names` has `token_type_ids`.
    pub gives_type_ids: bool,
}

/// A way to cut text into tokens, with the normalizer and the pre-tokenizer that go before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// WordPiece, after BERT's normalizer and pre-tokenizer.
    WordPiece,
    /// Byte-pair encoding over bytes, as in GPT-2.
    ByteLevelBpe,
    /// SentencePiece's unigram model, after its character map.
    Unigram,
}

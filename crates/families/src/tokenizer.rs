//! The tokenizer classes of transformers.

use diptych_artifact::preprocessor::PairLayout;

/// What one of transformers' tokenizer classes builds.
#[derive(Clone, Copy, Debug)]
pub struct Tokenizer {
    /// How it cuts text into tokens.
    pub algorithm: Algorithm,
    /// Its defaults for `cls_token`, `sep_token`, `pad_token`, `mask_token` and `unk_token`.
    pub special_tokens: [&'static str; 5],
    /// Whether its mask token includes the space before it, unless the settings say otherwise.
    pub mask_takes_space: bool,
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
    /// SentencePiece's unigram model, within the stages of one class.
    Unigram(UnigramClass),
    /// The stages in `tokenizer.json`. transformers runs those for such a family, whatever class a checkpoint names.
    AsSaved,
}

/// The classes around a unigram model. They normalize text differently, and number a SentencePiece file differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnigramClass {
    /// `AlbertTokenizer`.
    Albert,
    /// `CamembertTokenizer`.
    Camembert,
    /// `DebertaV2Tokenizer`.
    DebertaV2,
    /// `XLMRobertaTokenizer`.
    XlmRoberta,
}

impl Tokenizer {
    /// `BertTokenizer`.
    pub const BERT: Self = Self {
        algorithm: Algorithm::WordPiece,
        special_tokens: ["[CLS]", "[SEP]", "[PAD]", "[MASK]", "[UNK]"],
        mask_takes_space: false,
        pair_layout: PairLayout::BERT,
        gives_type_ids: true,
    };

    /// `DistilBertTokenizer`.
    pub const DISTILBERT: Self = Self { gives_type_ids: false, ..Self::BERT };

    /// `RobertaTokenizer`.
    pub const ROBERTA: Self = Self {
        algorithm: Algorithm::ByteLevelBpe,
        special_tokens: ["<s>", "</s>", "<pad>", "<mask>", "<unk>"],
        mask_takes_space: false,
        pair_layout: PairLayout::ROBERTA,
        gives_type_ids: false,
    };

    /// `XLMRobertaTokenizer`.
    pub const XLM_ROBERTA: Self =
        Self { algorithm: Algorithm::Unigram(UnigramClass::XlmRoberta), ..Self::ROBERTA };

    /// `CamembertTokenizer`.
    pub const CAMEMBERT: Self = Self {
        algorithm: Algorithm::Unigram(UnigramClass::Camembert),
        mask_takes_space: true,
        ..Self::ROBERTA
    };

    /// `MPNetTokenizer`, which is BERT's WordPiece in RoBERTa's layout.
    pub const MPNET: Self = Self {
        algorithm: Algorithm::WordPiece,
        special_tokens: ["<s>", "</s>", "<pad>", "<mask>", "[UNK]"],
        mask_takes_space: true,
        ..Self::ROBERTA
    };

    /// `AlbertTokenizer`.
    pub const ALBERT: Self = Self {
        algorithm: Algorithm::Unigram(UnigramClass::Albert),
        special_tokens: ["[CLS]", "[SEP]", "<pad>", "[MASK]", "<unk>"],
        gives_type_ids: false,
        ..Self::BERT
    };

    /// `DebertaV2Tokenizer`.
    pub const DEBERTA_V2: Self =
        Self { algorithm: Algorithm::Unigram(UnigramClass::DebertaV2), ..Self::BERT };

    /// ModernBERT has no class of its own, so its files decide everything.
    pub const MODERNBERT: Self =
        Self { algorithm: Algorithm::AsSaved, gives_type_ids: false, ..Self::BERT };
}

//! XLM-R (Conneau et al. 2020): RoBERTa with a multilingual SentencePiece vocabulary.

use super::bert::BASE;
use super::roberta::{self, ROBERTA};
use crate::family::{AccurateIn, Family};
use crate::tokenizer::Tokenizer;

pub(super) const XLM_ROBERTA: Family = Family {
    name: "XLM-R",
    model_type: "xlm-roberta",
    class: "XLMRoberta",
    config_keys: |keys, config| roberta::shared_keys(keys, config, BASE),
    tokenizer: Tokenizer::XLM_ROBERTA,
    accurate_in: AccurateIn::BF16_AND_INT8,
    ..ROBERTA
};

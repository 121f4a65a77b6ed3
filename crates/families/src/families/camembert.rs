//! CamemBERT (Martin et al. 2020): RoBERTa with a French SentencePiece vocabulary.

use super::bert::BASE;
use super::roberta::{self, ROBERTA};
use crate::family::{AccurateIn, Family};
use crate::tokenizer::Tokenizer;

pub(super) const CAMEMBERT: Family = Family {
    name: "CamemBERT",
    model_type: "camembert",
    class: "Camembert",
    config_keys: |keys, config| roberta::shared_keys(keys, config, BASE),
    tokenizer: Tokenizer::CAMEMBERT,
    accurate_in: AccurateIn::F32_ONLY,
    ..ROBERTA
};

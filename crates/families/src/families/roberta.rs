//! RoBERTa (Liu et al. 2019): BERT with fairseq's positions and heads, and byte-level BPE.

use diptych_artifact::{Activation, EncoderConfig};

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead};
use crate::tokenizer::Tokenizer;

/// RoBERTa, whose tokenizer is also that of a folder with only `vocab.json` and `merges.txt`.
pub const ROBERTA: Family = Family {
    name: "RoBERTa",
    model_type: "roberta",
    class: "Roberta",
    config_keys,
    boundary_id_keys: &[["bos_token_id", "eos_token_id"]],
    prefix: "roberta.",
    sequence_head: SequenceHead {
        transform: Some("classifier.dense"),
        activation: Activation::Tanh,
        classifier: "classifier.out_proj",
    },
    masked_lm_head: MaskedLmHead {
        transform: "lm_head.dense",
        activation: Some(Activation::GeluErf),
        norm: "lm_head.layer_norm",
        decoder: "lm_head.decoder",
        bias_owner: "lm_head",
    },
    tokenizer: Tokenizer::ROBERTA,
    accurate_in: AccurateIn::BF16_AND_INT8,
    ..BERT
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    shared_keys(keys, config, Defaults { vocabulary: 50265, ..BASE })
}

/// The keys that RoBERTa, XLM-R and CamemBERT have.
pub(super) fn shared_keys(
    keys: &mut ConfigKeys<'_>,
    config: &mut EncoderConfig,
    usual: Defaults,
) -> Result {
    bert::shared_keys(keys, config, usual)?;
    config.dropouts.before_transform = true;
    let mut padding_id = config.first_position.saturating_sub(1);
    keys.or("pad_token_id", &mut padding_id, 1)?;
    config.first_position = padding_id.saturating_add(1);
    Ok(())
}

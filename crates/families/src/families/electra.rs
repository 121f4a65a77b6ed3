//! ELECTRA (Clark et al. 2020): BERT without a pooler, whose embeddings may be narrower than its layers.

use diptych_artifact::{Activation, EncoderConfig};

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead, Substitution};

pub(super) const ELECTRA: Family = Family {
    name: "ELECTRA",
    model_type: "electra",
    class: "Electra",
    config_keys,
    prefix: "electra.",
    has_pooler: false,
    sequence_head: SequenceHead {
        transform: Some("classifier.dense"),
        activation: Activation::GeluErf,
        classifier: "classifier.out_proj",
    },
    masked_lm_head: MaskedLmHead {
        transform: "generator_predictions.dense",
        activation: Some(Activation::GeluErf),
        norm: "generator_predictions.LayerNorm",
        decoder: "generator_lm_head",
        bias_owner: "generator_lm_head",
    },
    substitutes_for: Some(Substitution {
        model_type: BERT.model_type,
        warning: "transformers' BERT cannot project its embeddings, so this is an ELECTRA model there, \
                  which computes the same layers and has no pooler",
    }),
    accurate_in: AccurateIn::F32_ONLY,
    ..BERT
};

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    let mut embedding_size = config.embedding_size;
    let small = Defaults { hidden: 256, intermediate: 1024, heads: 4, ..BASE };
    bert::shared_keys(keys, config, small)?;
    keys.or("embedding_size", &mut embedding_size, 128)?;
    config.dropouts.before_transform = true;
    config.embedding_size = embedding_size;
    Ok(())
}

//! DeBERTa v2 and v3 (He et al. 2021, 2023), and mDeBERTa: BERT whose attention relates contents to relative positions.

use diptych_artifact::{Activation, DisentangledConfig, EncoderConfig};
use serde::{Deserialize, Serialize};

use super::bert::{self, BASE, BERT, Defaults};
use crate::config_keys::{ConfigKeys, Result};
use crate::family::{AccurateIn, Family, MaskedLmHead, SequenceHead};
use crate::names::LayerNames;
use crate::tokenizer::Tokenizer;

pub(super) const DEBERTA_V2: Family = Family {
    name: "DeBERTa-v2/v3",
    model_type: "deberta-v2",
    class: "DebertaV2",
    config_keys,
    prefix: "deberta.",
    layers: LayerNames {
        outer: &[
            bert::EMBEDDINGS,
            bert::PROJECTION_AND_POOLER,
            &[
                ("embeddings.relative_position", "encoder.rel_embeddings"),
                ("embeddings.relative_norm", "encoder.LayerNorm"),
            ],
        ],
        block: &[
            ("attention.qkv", "attention.self.query_proj"),
            ("attention.qkv", "attention.self.key_proj"),
            ("attention.qkv", "attention.self.value_proj"),
            ("attention.position_key", "attention.self.pos_key_proj"),
            ("attention.position_query", "attention.self.pos_query_proj"),
            ("attention.output", "attention.output.dense"),
            ("attention.norm", "attention.output.LayerNorm"),
            ("feed_forward.expand", "intermediate.dense"),
            ("feed_forward.contract", "output.dense"),
            ("feed_forward.norm", "output.LayerNorm"),
        ],
        ..BERT.layers
    },
    as_saved: |family, saved| match saved.config["legacy"].as_bool() {
        Some(false) => Family { masked_lm_head: NEWER_MASKED_LM, ..family },
        _ => family,
    },
    has_pooler: false,
    sequence_head: SequenceHead {
        transform: Some("pooler.dense"),
        activation: Activation::GeluErf,
        classifier: "classifier",
    },
    tokenizer: Tokenizer::DEBERTA_V2,
    accurate_in: AccurateIn::F32_ONLY,
    ..BERT
};

const NEWER_MASKED_LM: MaskedLmHead = MaskedLmHead {
    transform: "lm_predictions.lm_head.dense",
    activation: None,
    norm: "lm_predictions.lm_head.LayerNorm",
    decoder: "lm_predictions.lm_head.decoder",
    bias_owner: "lm_predictions.lm_head",
};

/// Names, which a file has as a list or joined by bars.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of names, or names joined by |")]
enum Names {
    List(Vec<String>),
    Joined(String),
}

impl Names {
    fn list(self) -> Vec<String> {
        match self {
            Self::List(names) => names,
            Self::Joined(names) => {
                names.split('|').map(|name| name.trim().to_lowercase()).collect()
            }
        }
    }
}

fn config_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    if keys.value_or("conv_kernel_size", 0_i64)? > 0 {
        return Err(keys.refusal("DeBERTa's convolution", "conv_kernel_size"));
    }
    let xlarge = Defaults {
        vocabulary: 128_100,
        hidden: 1536,
        intermediate: 6144,
        layers: 24,
        heads: 24,
        ..BASE
    };
    bert::layer_keys(keys, config, xlarge)?;
    keys.lacks("DeBERTa's projection of the embeddings", "embedding_size", config.hidden_size)?;
    bert::usual_head_width(keys, "attention_head_size", config)?;
    keys.or("type_vocab_size", &mut config.type_vocab_size, 0)?;
    keys.or("layer_norm_eps", &mut config.norm_epsilon, 1e-7)?;
    keys.negated("position_biased_input", &mut config.architecture.no_position_table, true)?;
    relative_position_keys(keys, config)?;

    let usual = DEBERTA_V2.sequence_head.activation;
    let mut activation = config.architecture.classifier_activation.unwrap_or(usual);
    keys.activation("pooler_hidden_act", &mut activation, "gelu")?;
    config.architecture.classifier_activation = Some(activation).filter(|&own| own != usual);
    let dropouts = &mut config.dropouts;
    dropouts.before_transform = true;
    keys.or("pooler_dropout", dropouts.transform_input.get_or_insert(0.0), 0.0)?;
    keys.optional("cls_dropout", &mut dropouts.sequence_head)
}

fn relative_position_keys(keys: &mut ConfigKeys<'_>, config: &mut EncoderConfig) -> Result {
    let own = config.architecture.disentangled;
    let is_relative = keys.flag("relative_attention", own.is_some())?;
    let own_terms = own.iter().flat_map(|own| {
        [("p2c", own.position_to_content), ("c2p", own.content_to_position)]
            .into_iter()
            .filter(|&(_, is_on)| is_on)
            .map(|(name, _)| name.to_owned())
    });
    let mut terms = Names::List(own_terms.collect());
    keys.or("pos_att_type", &mut terms, Names::List(Vec::new()))?;
    let mut terms = terms.list();
    terms.retain(|term| !["", "none"].contains(&term.as_str()));
    if terms.is_empty() {
        return Ok(());
    } else if terms.iter().any(|term| term != "c2p" && term != "p2c") {
        return Err(keys.refusal("a position term other than c2p and p2c", "pos_att_type"));
    } else if !is_relative {
        return Err(keys.refusal("a position term without relative_attention", "pos_att_type"));
    }

    // transformers takes any number below 1 to mean none.
    let mut count = |key, own: Option<usize>| -> Result<Option<usize>> {
        let mut count = own.map_or(-1, |count| count as i64);
        keys.or(key, &mut count, -1)?;
        Ok(usize::try_from(count).ok().filter(|&count| count > 0))
    };
    let positions = config.position_table_size;
    let buckets = own.and_then(|own| own.max_distance.map(|_| own.span));
    let buckets = count("position_buckets", buckets)?;
    let distance = own.map(|own| own.max_distance.unwrap_or(own.span));
    let distance = count("max_relative_positions", distance.filter(|&own| own != positions))?;
    let distance = distance.unwrap_or(positions);

    let mut norm = Names::Joined(match own.is_some_and(|own| own.norm) {
        true => "layer_norm".into(),
        false => "none".into(),
    });
    keys.or("norm_rel_ebd", &mut norm, Names::List(Vec::new()))?;
    let is_shared = own.is_some_and(|own| own.shares_projections);
    config.architecture.disentangled = Some(DisentangledConfig {
        span: buckets.unwrap_or(distance),
        max_distance: buckets.map(|_| distance),
        norm: norm.list().iter().any(|name| name == "layer_norm"),
        content_to_position: terms.iter().any(|term| term == "c2p"),
        position_to_content: terms.iter().any(|term| term == "p2c"),
        shares_projections: keys.flag("share_att_key", is_shared)?,
    });
    Ok(())
}

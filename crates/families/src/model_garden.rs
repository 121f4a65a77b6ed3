//! The names of BERT's and ALBERT's layers in TensorFlow's Model Garden, which TF Hub's encoders and our own SavedModels have.

use diptych_artifact::EncoderConfig;

use crate::family::Family;
use crate::names::{LayerNames, Name, block_layer, shares};

const LAYERS: LayerNames = LayerNames {
    outer: &[OUTER_LAYERS],
    block_scope: "transformer/layer_{}/",
    block: &[
        ("attention.qkv", "self_attention/query"),
        ("attention.qkv", "self_attention/key"),
        ("attention.qkv", "self_attention/value"),
        ("attention.output", ATTENTION_OUTPUT),
        ("attention.norm", "self_attention_layer_norm"),
        ("feed_forward.expand", "intermediate"),
        ("feed_forward.contract", "output"),
        ("feed_forward.norm", "output_layer_norm"),
    ],
};

/// ALBERT's one block, which every layer runs, has no number.
const SHARED_LAYERS: LayerNames = LayerNames { block_scope: "transformer/", ..LAYERS };

/// The one layer of attention whose kernel has an axis for the heads among its inputs. The others have it in their outputs.
pub const ATTENTION_OUTPUT: &str = "self_attention/attention_output";

const OUTER_LAYERS: &[Name] = &[
    ("embeddings.word", "word_embeddings"),
    ("embeddings.position", "position_embedding"),
    ("embeddings.type", "type_embeddings"),
    ("embeddings.task", "task_embeddings"),
    ("embeddings.norm", "embeddings/layer_norm"),
    ("embeddings.projection", "embedding_projection"),
    ("pooler", "pooler_transform"),
];

const MASKED_LM_LAYERS: &[Name] = &[
    ("transform", "cls/predictions/transform/dense"),
    ("norm", "cls/predictions/transform/LayerNorm"),
    ("decoder", "cls/predictions/output_bias"),
];

/// The names of the layers of the encoder that `config` describes.
pub fn layers(config: &EncoderConfig) -> LayerNames {
    let is_shared = config.architecture.shared_layers.is_some() && config.block_count() == 1;
    if is_shared { SHARED_LAYERS } else { LAYERS }
}

/// Model Garden's name for a layer of Diptych's masked-LM head.
pub fn masked_lm_layer(layer: &str) -> Option<String> {
    shares(MASKED_LM_LAYERS, layer).next().map(|name| format!("bert/{name}"))
}

/// The name in transformers' `family` of Model Garden's `layer`, whichever scopes a release has put around it.
///
/// If the encoder `shares_block`, it has one block with no number. Otherwise each has its number.
pub fn transformers_name(family: &Family, shares_block: bool, layer: &str) -> Option<String> {
    let ends_with = |ending: &str| {
        layer.strip_suffix(ending).is_some_and(|scope| scope.is_empty() || scope.ends_with('/'))
    };
    let by_ending = |names: &[Name]| {
        names.iter().find(|&&(_, theirs)| ends_with(theirs)).map(|&(ours, _)| ours)
    };
    if let Some(ours) = by_ending(OUTER_LAYERS) {
        return family.layers.of(ours).pop();
    } else if let Some(ours) = by_ending(MASKED_LM_LAYERS) {
        return family.masked_lm_head.name_of(ours).map(str::to_owned);
    }
    let (index, member) = match shares_block {
        true => ("0", layer.rsplit_once(SHARED_LAYERS.block_scope)?.1),
        false => layer.split_once("/layer_")?.1.split_once('/')?,
    };
    let &(ours, _) = LAYERS.block.iter().find(|(_, theirs)| *theirs == member)?;
    let share = shares(LAYERS.block, ours).position(|theirs| theirs == member)?;
    let ours = block_layer(index.parse::<u16>().ok()?.into(), ours);
    family.layers.of(&ours).into_iter().nth(share)
}

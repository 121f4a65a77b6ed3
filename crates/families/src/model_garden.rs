//! The names of BERT's layers in TensorFlow's Model Garden, which TF Hub's encoders and our own SavedModels have.

use crate::families::BERT;
use crate::names::{LayerNames, Name, block_layer, shares};

/// The names of the encoder's layers.
pub const LAYERS: LayerNames = LayerNames {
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

/// Model Garden's name for a layer of Diptych's masked-LM head.
pub fn masked_lm_layer(layer: &str) -> Option<String> {
    shares(MASKED_LM_LAYERS, layer).next().map(|name| format!("bert/{name}"))
}

/// The name in transformers' BERT of Model Garden's `layer`, whichever scopes a release has put around it.
pub fn transformers_name(layer: &str) -> Option<String> {
    let is_scope = |scope: &str| scope.is_empty() || scope.ends_with('/');
    let by_ending = |names: &[Name]| {
        let is_ending = |ending| layer.strip_suffix(ending).is_some_and(is_scope);
        names.iter().find(|&&(_, theirs)| is_ending(theirs)).map(|&(ours, _)| ours)
    };
    if let Some(ours) = by_ending(OUTER_LAYERS) {
        return BERT.layers.of(ours).pop();
    } else if let Some(ours) = by_ending(MASKED_LM_LAYERS) {
        return BERT.masked_lm_head.name_of(ours).map(str::to_owned);
    }
    let (index, member) = layer.split_once("/layer_")?.1.split_once('/')?;
    let &(ours, _) = LAYERS.block.iter().find(|(_, theirs)| *theirs == member)?;
    let share = shares(LAYERS.block, ours).position(|theirs| theirs == member)?;
    let ours = block_layer(index.parse::<u16>().ok()?.into(), ours);
    BERT.layers.of(&ours).into_iter().nth(share)
}

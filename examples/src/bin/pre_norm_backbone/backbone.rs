//! A pre-norm encoder with rotary positions and a gated MLP, laid out as ModernBERT is.
//!
//! T = tokens in the batch, H = hidden width, F = the MLP's inner width.

use diptych::custom::{
    Activation, AttentionSpec, Backbone, BackboneSpec, Dense, Feature, Features, Gate, Lookup,
    Norm, Ops, Pooling, Rotary, Schema, Table,
};
use serde::{Deserialize, Serialize};

const EPSILON: f32 = 1e-5;

/// The settings that are saved with the weights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub layers: usize,
    /// How many tokens on each side every second layer sees. The others see the whole text.
    pub window: usize,
    pub dropout: f32,
}

pub struct PreNormEncoder {
    words: Table,
    embedding_norm: Norm,
    layers: Vec<Layer>,
    final_norm: Norm,
}

struct Layer {
    /// The first layer has none, since it follows the embeddings' norm.
    attention_norm: Option<Norm>,
    qkv: Dense,
    attention: AttentionSpec,
    attention_output: Dense,
    mlp_norm: Norm,
    gate_and_up: Dense,
    down: Dense,
    dropout: f32,
}

impl Backbone for PreNormEncoder {
    const KIND: &'static str = "pre_norm_encoder";
    type Config = Config;

    fn declare(config: &Config, schema: &mut Schema) -> Result<Self, String> {
        Ok(Self {
            words: schema.table("embeddings.tok_embeddings", config.vocab_size, config.width),
            embedding_norm: schema.norm_without_bias("embeddings.norm", config.width, EPSILON),
            layers: (0..config.layers).map(|index| Layer::declare(config, index, schema)).collect(),
            final_norm: schema.norm_without_bias("final_norm", config.width, EPSILON),
        })
    }

    fn spec(&self) -> BackboneSpec {
        let features = [Feature::SequenceOutput, Feature::PooledOutput, Feature::Default];
        BackboneSpec::new(&self.words, self.words.width, 512, &features)
    }

    fn forward<O: Ops>(&self, ops: &mut O, _wanted: &[Feature]) -> Features<O::Tensor> {
        let words = ops.embed(&[(self.words.clone(), Lookup::Word)]);
        let mut x = ops.norm(words, &self.embedding_norm);
        for layer in &self.layers {
            x = ops.recomputable(|ops| layer.forward(ops, &x));
        }
        let x = ops.norm(x, &self.final_norm);

        // A classifier reads the mean of the tokens. An `Embedder` gives it with a length of 1.
        let [mean, embedding] = [(); 2].map(|()| ops.pool(&x, Pooling::Mean));
        Features::from_iter([
            (Feature::Default, ops.l2_normalize(embedding)),
            (Feature::PooledOutput, mean),
            (Feature::SequenceOutput, x),
        ])
    }
}

impl Layer {
    fn declare(config: &Config, index: usize, schema: &mut Schema) -> Self {
        let &Config { width, inner_width, heads, window, dropout, .. } = config;
        let name = |part: &str| format!("layers.{index}.{part}");
        let global = AttentionSpec::new(heads).dropout(dropout).rotary(Rotary::new(10_000.0));
        Self {
            attention_norm: (index > 0)
                .then(|| schema.norm_without_bias(name("attn_norm"), width, EPSILON)),
            qkv: schema.dense_without_bias(name("attn.Wqkv"), width, 3 * width),
            attention: if index.is_multiple_of(2) { global } else { global.window(window) },
            attention_output: schema.dense_without_bias(name("attn.Wo"), width, width),
            mlp_norm: schema.norm_without_bias(name("mlp_norm"), width, EPSILON),
            gate_and_up: schema.dense_without_bias(name("mlp.Wi"), width, 2 * inner_width),
            down: schema.dense_without_bias(name("mlp.Wo"), inner_width, width),
            dropout,
        }
    }

    fn forward<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let normalized = self.attention_norm.as_ref().map(|norm| ops.pre_norm(x, norm));
        let qkv = ops.dense(normalized.as_ref().unwrap_or(x), &self.qkv, Activation::Identity); // [T, 3H]
        let context = ops.attention(&qkv, &self.attention); // [T, H]
        let x = ops.dense_add(&context, &self.attention_output, self.dropout, x);

        let normalized = ops.pre_norm(&x, &self.mlp_norm);
        let both = ops.dense(&normalized, &self.gate_and_up, Activation::Identity); // [T, 2F]
        let inner = ops.gated_multiply(&both, Activation::Silu, Gate::First); // [T, F]
        ops.dense_add(&inner, &self.down, self.dropout, &x) // [T, H]
    }
}

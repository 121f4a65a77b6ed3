//! BERT's network, written once for every engine (Devlin et al. 2019).
//!
//! T = tokens in the batch, S = sequences, H = hidden width, F = feed-forward width.

use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, Pooling};
use diptych_ops::{Dense, Layer, Lookup, Norm, Ops, Schema, Table};

use crate::embedding::{self, DenseModule};
use crate::names::{POOLER, WORD_TABLE, block_layer};

/// An encoder's layers. It names the weights; an engine holds them.
#[derive(Clone, Debug)]
pub struct Network {
    config: EncoderConfig,
    tables: Vec<(Table, Lookup)>,
    embedding_norm: Norm,
    projection: Option<Dense>,
    blocks: Vec<Block>,
    pooler: Option<Dense>,
    /// The layers between pooling and normalization in `default`.
    dense_modules: Vec<DenseModule>,
}

impl Network {
    /// Declares the encoder's weights in `schema`.
    pub fn new(config: &EncoderConfig, schema: &mut Schema) -> Self {
        let (width, hidden) = (config.embedding_size, config.hidden_size);
        let tables = [
            (WORD_TABLE, config.vocab_size, Lookup::Word),
            ("embeddings.position", config.position_table_size, Lookup::Position),
            ("embeddings.type", config.type_vocab_size, Lookup::Type),
            ("embeddings.task", config.task_vocab_size, Lookup::Row(0)),
        ];
        Self {
            config: config.clone(),
            tables: tables
                .into_iter()
                .filter(|&(_, rows, _)| rows > 0)
                .map(|(name, rows, lookup)| (schema.table(name, rows, width), lookup))
                .collect(),
            embedding_norm: schema.norm("embeddings.norm", width, config.norm_epsilon),
            projection: (width != hidden)
                .then(|| schema.dense("embeddings.projection", width, hidden)),
            blocks: (0..config.num_layers)
                .map(|index| Block::declare(config, index, schema))
                .collect(),
            pooler: config.has_pooler.then(|| schema.dense(POOLER, hidden, hidden)),
            dense_modules: DenseModule::declare_all(config, schema),
        }
    }

    /// The configuration that the network was declared with.
    pub fn config(&self) -> &EncoderConfig {
        &self.config
    }

    /// The word embeddings, to which a masked-LM head ties its decoder.
    pub fn word_table(&self) -> &Table {
        &self.tables[0].0
    }

    /// The dense layer behind `pooled_output`, if the checkpoint has one.
    pub fn pooler(&self) -> Option<&Dense> {
        self.pooler.as_ref()
    }

    /// `pooled_output`, `[S, H]`, from each sequence's `first` token, if the checkpoint has a pooler.
    pub fn pooler_output<O: Ops>(&self, ops: &mut O, first: &O::Tensor) -> Option<O::Tensor> {
        Some(ops.dense(first, self.pooler()?, Activation::Tanh))
    }

    /// The layers that follow pooling in `default`.
    pub fn dense_modules(&self) -> &[DenseModule] {
        &self.dense_modules
    }

    /// The layers of the network's own `schema` that transformers' model has: all but [`Self::dense_modules`].
    pub fn transformer_layers<'s>(&self, schema: &'s Schema) -> &'s [Layer] {
        let own = self.dense_modules.iter().flat_map(DenseModule::layers).count();
        &schema.layers()[..schema.layers().len() - own]
    }

    /// `default`, unless the configuration names a pooler that it lacks. Pooling leaves out the first `skipped` tokens.
    pub fn default_output<O: Ops>(
        &self,
        ops: &mut O,
        sequence_output: &O::Tensor,
        skipped: usize,
    ) -> Option<O::Tensor> {
        match self.config.default_output {
            DefaultOutput::PooledOutput => {
                let first = ops.pool(sequence_output, Pooling::First);
                self.pooler_output(ops, &first)
            }
            DefaultOutput::SequenceOutput { pooling, normalize } => {
                let more = &self.config.embedding.more_poolings;
                let pooled = embedding::pool(ops, sequence_output, pooling, more, skipped);
                Some(embedding::finish(ops, pooled, &self.dense_modules, normalize))
            }
        }
    }

    /// Runs the embeddings and every layer. The result is `[T, H]`, or with `first_only` the `[S, H]` of first tokens.
    ///
    /// `layer_input` receives each layer's index and input once the layer has run. Input 0 is the embeddings' output.
    pub fn layers<O: Ops>(
        &self,
        ops: &mut O,
        mut layer_input: impl FnMut(usize, O::Tensor),
        first_only: bool,
    ) -> O::Tensor {
        let mut x = self.embed(ops);
        for (index, block) in self.blocks.iter().enumerate() {
            let output = if first_only && index + 1 == self.blocks.len() {
                ops.recomputable(|ops| block.forward_first_tokens(ops, &x))
            } else {
                ops.recomputable(|ops| block.forward(ops, &x))
            };
            layer_input(index, std::mem::replace(&mut x, output));
        }
        x
    }

    fn embed<O: Ops>(&self, ops: &mut O) -> O::Tensor {
        let x = ops.embed(&self.tables);
        let x = ops.norm(x, &self.embedding_norm);
        let x = ops.dropout(&x, self.config.hidden_dropout);
        match &self.projection {
            Some(projection) => ops.dense(&x, projection, Activation::Identity),
            None => x,
        }
    }
}

/// One post-norm transformer block (Vaswani et al. 2017, section 3.1).
#[derive(Clone, Debug)]
struct Block {
    qkv: Dense,
    attention_output: Dense,
    attention_norm: Norm,
    expand: Dense,
    contract: Dense,
    output_norm: Norm,
    num_heads: usize,
    activation: Activation,
    dropout: f32,
    attention_dropout: f32,
    attention_output_dropout: f32,
}

impl Block {
    fn declare(config: &EncoderConfig, index: usize, schema: &mut Schema) -> Self {
        let (hidden, inner, epsilon) =
            (config.hidden_size, config.intermediate_size, config.norm_epsilon);
        let name = |member| block_layer(index, member);
        Self {
            qkv: schema.dense(name("attention.qkv"), hidden, 3 * hidden),
            attention_output: schema.dense(name("attention.output"), hidden, hidden),
            attention_norm: schema.norm(name("attention.norm"), hidden, epsilon),
            expand: schema.dense(name("feed_forward.expand"), hidden, inner),
            contract: schema.dense(name("feed_forward.contract"), inner, hidden),
            output_norm: schema.norm(name("feed_forward.norm"), hidden, epsilon),
            num_heads: config.num_heads,
            activation: config.activation,
            dropout: config.hidden_dropout,
            attention_dropout: config.attention_dropout,
            attention_output_dropout: match config.dropouts.skips_attention_output {
                true => 0.0,
                false => config.hidden_dropout,
            },
        }
    }

    fn forward<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let context = self.self_attention(ops, x); // [T, H]
        self.position_wise(ops, x, &context) // [T, H]
    }

    /// Multi-head attention, the only step in which tokens see each other.
    fn self_attention<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let qkv = ops.dense(x, &self.qkv, Activation::Identity); // [T, 3H]
        ops.self_attention(&qkv, self.num_heads, self.attention_dropout) // [T, H]
    }

    /// Attention's output projection and the feed-forward network, each with its residual connection and norm.
    fn position_wise<O: Ops>(&self, ops: &mut O, x: &O::Tensor, context: &O::Tensor) -> O::Tensor {
        let Self { attention_output, attention_norm, expand, contract, output_norm, .. } = self;
        let rate = self.attention_output_dropout;
        let x = ops.dense_add_norm(context, attention_output, rate, x, attention_norm); // [T, H]
        let inner = ops.dense(&x, expand, self.activation); // [T, F]
        ops.dense_add_norm(&inner, contract, self.dropout, &x, output_norm) // [T, H]
    }

    /// The first row of each sequence of [`Self::forward`]. Rows are independent after attention, so it skips the rest.
    fn forward_first_tokens<O: Ops>(&self, ops: &mut O, x: &O::Tensor) -> O::Tensor {
        let context = self.self_attention(ops, x); // [T, H]
        let [context, x] = [&context, x].map(|rows| ops.pool(rows, Pooling::First)); // [S, H]
        self.position_wise(ops, &x, &context) // [S, H]
    }
}

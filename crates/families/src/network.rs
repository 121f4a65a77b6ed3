//! The network of BERT (Devlin et al. 2019) and its descendants, written once for every engine.
//!
//! T = tokens in the batch, S = sequences, H = hidden width.

use diptych_artifact::{Activation, DefaultOutput, EncoderConfig, Pooling};
use diptych_ops::{AttentionSpec, Dense, Layer, Lookup, Norm, Ops, Schema, Table};

use crate::attention::{self, RelativePositions};
use crate::block::Block;
use crate::declare::norm;
use crate::embedding::{self, DenseModule};
use crate::names::{POOLER, WORD_TABLE};

/// An encoder's layers. It names the weights; an engine holds them.
#[derive(Clone, Debug)]
pub struct Network {
    config: EncoderConfig,
    tables: Vec<(Table, Lookup)>,
    embedding_norm: Norm,
    projection: Option<Dense>,
    /// The block that each layer runs, and how it attends. ALBERT's layers repeat a block.
    layers: Vec<(Block, AttentionSpec)>,
    final_norm: Option<Norm>,
    pooler: Option<Dense>,
    /// The layers between pooling and normalization in `default`.
    dense_modules: Vec<DenseModule>,
}

impl Network {
    /// Declares the encoder's weights in `schema`.
    pub fn new(config: &EncoderConfig, schema: &mut Schema) -> Self {
        let (width, hidden) = (config.embedding_size, config.hidden_size);
        let architecture = &config.architecture;
        let positions = if architecture.no_position_table { 0 } else { config.position_table_size };
        let tables = [
            (WORD_TABLE, config.vocab_size, Lookup::Word),
            ("embeddings.position", positions, Lookup::Position),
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
            embedding_norm: norm(schema, "embeddings.norm", width, config),
            projection: (width != hidden || architecture.always_projects)
                .then(|| schema.dense("embeddings.projection", width, hidden)),
            layers: declare_layers(config, schema),
            final_norm: architecture.pre_norm.then(|| norm(schema, "final_norm", hidden, config)),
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

    /// Whether `default` needs nothing but each sequence's first token.
    pub fn default_reads_first_token(&self) -> bool {
        match self.config.default_output {
            DefaultOutput::PooledOutput => true,
            DefaultOutput::SequenceOutput { pooling, .. } => {
                pooling == Pooling::First && self.config.embedding.more_poolings.is_empty()
            }
        }
    }

    /// [`Self::default_output`] from each sequence's `first` token, if [`Self::default_reads_first_token`].
    pub fn default_of_first<O: Ops>(&self, ops: &mut O, first: O::Tensor) -> Option<O::Tensor> {
        match self.config.default_output {
            DefaultOutput::PooledOutput => self.pooler_output(ops, &first),
            DefaultOutput::SequenceOutput { normalize, .. } => {
                Some(embedding::finish(ops, first, &self.dense_modules, normalize))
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
        for (index, (block, attention)) in self.layers.iter().enumerate() {
            let output = if first_only && index + 1 == self.layers.len() {
                ops.recomputable(|ops| block.forward_first_tokens(ops, &x, attention))
            } else {
                ops.recomputable(|ops| block.forward(ops, &x, attention))
            };
            layer_input(index, std::mem::replace(&mut x, output));
        }
        match &self.final_norm {
            Some(norm) => ops.norm(x, norm),
            None => x,
        }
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

fn declare_layers(config: &EncoderConfig, schema: &mut Schema) -> Vec<(Block, AttentionSpec)> {
    let positions = RelativePositions::declare(config, schema);
    let blocks = Vec::from_iter((0..config.block_count()).map(|index| {
        let block = Block::declare(config, index, schema);
        let attention = positions.declare_attention(config, index, &block.qkv, schema);
        (block, attention)
    }));
    let layer = |layer| {
        let (block, spec) = blocks[config.block_of(layer)].clone();
        (block, attention::of_layer(config, layer, spec))
    };
    (0..config.num_layers).map(layer).collect()
}

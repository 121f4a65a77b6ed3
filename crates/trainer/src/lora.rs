//! LoRA (Hu et al. 2021): which layers get adapters, how those start, and how they are merged.

use diptych_artifact::AdapterConfig;
use diptych_encoder::AnyBackbone;
use diptych_graph::Adapter;
use diptych_ops::{Dense, Layer, Schema, Variable};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Error, LoraTargets, TrainingOptions};

/// The random streams below this one are those of new heads.
const FIRST_STREAM: u64 = 1 << 32;
/// Adapters start at zero, and at the rates that suit whole models they hardly move.
const LOW_LEARNING_RATE: f64 = 5e-5;

/// A backbone's adapters.
#[derive(Clone, Debug)]
pub(crate) struct Lora {
    pub layers: Vec<(Dense, Adapter)>,
    rank: usize,
    alpha: f64,
    dropout: f64,
}

impl Lora {
    /// Declares the adapters that `options` ask for in `schema`. A layer that `is_left_alone` gets none.
    pub fn declare(
        backbone: &AnyBackbone,
        options: &TrainingOptions,
        is_left_alone: impl Fn(&str) -> bool,
        schema: &mut Schema,
    ) -> Result<Option<Self>, Error> {
        let Some(rank) = options.lora_rank else { return Ok(None) };
        let is_known =
            backbone.bert.is_some() || options.lora_targets.is_none_or(|it| it == LoraTargets::All);
        Error::unless(is_known, "lora_targets", "set", "all, on this kind of backbone")?;
        let alpha = options.lora_alpha.unwrap_or(2.0 * rank as f64);
        let (dropout, mut layers) = (options.lora_dropout.unwrap_or(0.0), Vec::new());
        // The device computes in f32, where a rate just under 1 is 1.
        Error::unless((dropout as f32) < 1.0, "lora_dropout", dropout, "at least 0 and below 1")?;
        for layer in backbone.schema.layers() {
            let Layer::Dense(dense) = layer else { continue };
            let targeted =
                targeted_shares(backbone, dense, options.lora_targets.unwrap_or_default());
            if is_left_alone(&dense.name) || !targeted.contains(&true) {
                continue;
            }
            let outputs = dense.outputs / targeted.len();
            let shares = targeted.iter().enumerate().map(|(share, is_targeted)| {
                let [a, b] = AdapterConfig::stems(&dense.name, share);
                is_targeted.then(|| {
                    let a = schema.dense_without_bias(a, dense.inputs, rank);
                    [a.weight(), schema.dense_without_bias(b, rank, outputs).weight()]
                })
            });
            let (shares, scale) = (shares.collect(), alpha / rank as f64);
            layers.push((dense.clone(), Adapter { shares, scale, dropout: dropout as f32 }));
        }
        Error::unless(
            !layers.is_empty(),
            "the number of adapters",
            0,
            "1 or more, by freezing fewer layers",
        )?;
        Ok(Some(Self { layers, rank, alpha, dropout }))
    }

    /// Warns of a learning rate that was probably meant for a whole model.
    pub fn check_learning_rate(options: &TrainingOptions) {
        if options.lora_rank.is_some() && options.learning_rate <= LOW_LEARNING_RATE {
            let rate = options.learning_rate;
            log::warn!("the learning rate is {rate:e}, and LoRA usually needs about 5e-4");
        }
    }

    /// Each adapter's A and B.
    pub fn pairs(&self) -> impl Iterator<Item = &[Variable; 2]> {
        self.layers.iter().flat_map(|(_, adapter)| adapter.shares.iter().flatten())
    }

    /// The first values of the variable called `name`, if it is an adapter's. A is uniform within ±1/√inputs and B is
    /// 0, so the first step sees the base model.
    pub fn initial_values(&self, name: &str, seed: u64) -> Option<Vec<f32>> {
        let mut variables = self.pairs().flatten().enumerate();
        let (index, Variable { shape, .. }) =
            variables.find(|(_, variable)| variable.name == name)?;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(FIRST_STREAM + index as u64);
        let bound = (shape[1] as f32).sqrt().recip();
        let value = |_| if index % 2 == 0 { random.random_range(-bound..bound) } else { 0.0 };
        Some((0..shape[0] * shape[1]).map(value).collect())
    }

    /// The values that `read` gives for `variable`, with the update of its layer's adapter if it is such a kernel.
    pub fn merged(
        &self,
        variable: &Variable,
        read: impl Fn(&Variable) -> Result<Vec<f32>, Error>,
    ) -> Result<Vec<f32>, Error> {
        let mut values = read(variable)?;
        for (_, adapter) in self.layers.iter().filter(|(dense, _)| dense.weight() == *variable) {
            let size = values.len() / adapter.shares.len();
            for (share, pair) in values.chunks_mut(size).zip(&adapter.shares) {
                if let Some([a, b]) = pair {
                    AdapterConfig::merge(share, [&read(a)?, &read(b)?], self.rank, adapter.scale);
                }
            }
        }
        Ok(values)
    }

    /// What is saved beside the adapters of the model `base`, whose weights `read` gives.
    pub fn config(
        &self,
        base: &str,
        read: impl Fn(&Variable) -> Result<Vec<f32>, Error>,
    ) -> Result<AdapterConfig, Error> {
        let (Self { rank, alpha, dropout, .. }, (dense, adapter)) = (self, &self.layers[0]);
        let kernel = read(&dense.weight())?;
        let mut shares = kernel.chunks(kernel.len() / adapter.shares.len()).zip(&adapter.shares);
        let (first, _) = shares.find(|(_, pair)| pair.is_some()).expect("a share is adapted");
        let base_digest = AdapterConfig::digest_of(first);
        Ok(AdapterConfig {
            base: base.to_owned(),
            base_digest,
            rank: *rank,
            alpha: *alpha,
            dropout: *dropout,
        })
    }
}

/// For each of the layers that `dense` is in transformers, whether it gets an adapter.
fn targeted_shares(backbone: &AnyBackbone, dense: &Dense, targets: LoraTargets) -> Vec<bool> {
    let Some(config) = &backbone.bert else {
        // A kernel that is tied to a table cannot take an update of its own.
        return vec![dense.weight().name.starts_with(&format!("{}.", dense.name))];
    };
    let count = diptych_families::of(config).layers.of(&dense.name).len().max(1);
    let member = dense.name.strip_prefix("layers.").and_then(|rest| Some(rest.split_once('.')?.1));
    match (member, targets) {
        (Some("attention.qkv"), LoraTargets::QueryValue) if count == 3 => vec![true, false, true],
        (Some("attention.qkv"), _)
        | (Some("attention.output"), LoraTargets::Attention)
        | (Some(_), LoraTargets::All) => vec![true; count],
        _ => Vec::new(),
    }
}

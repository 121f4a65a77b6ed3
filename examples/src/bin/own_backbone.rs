//! Trains Diptych's classifier on a backbone, with an optimizer and a schedule, that are all defined here.
//!
//! Usage: `own_backbone MODEL TRAIN_FILE OUT TEXT`. Only the preprocessor of `MODEL` is used.

use std::f64::consts::PI;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use diptych::custom::{
    Backbone, BackboneSpec, CustomSchedule, Feature, Features, Lookup, NewModel, Norm, Ops,
    Optimizer, Pooling, Schema, Table, Tensor, WeightUpdate,
};
use diptych::encoder::EncoderOptions;
use diptych::preprocessor::Preprocessor;
use diptych::tasks::{ClassifyTask, HeadOptions};
use diptych::trainer::{Job, TrainingOptions};

/// The mean of a text's word vectors.
struct BagOfWords {
    words: Table,
    norm: Norm,
}

impl Backbone for BagOfWords {
    const KIND: &'static str = "bag_of_words";
    /// The size of the vocabulary, and the width.
    type Config = [usize; 2];

    fn declare(&[rows, width]: &[usize; 2], schema: &mut Schema) -> Result<Self, String> {
        Ok(Self {
            words: schema.table("words", rows, width),
            norm: schema.norm("norm", width, 1e-6),
        })
    }

    fn spec(&self) -> BackboneSpec {
        BackboneSpec::new(&self.words, self.words.width, 64, &[Feature::PooledOutput])
    }

    fn forward<O: Ops>(&self, ops: &mut O, _wanted: &[Feature]) -> Features<O::Tensor> {
        let words = ops.embed(&[(self.words.clone(), Lookup::Word)]);
        let mean = ops.pool(&words, Pooling::Mean);
        Features::from_iter([(Feature::PooledOutput, ops.norm(mean, &self.norm))])
    }
}

/// Gradient descent with momentum.
#[derive(Debug)]
struct Momentum(f64);

impl Optimizer for Momentum {
    fn name(&self) -> String {
        format!("momentum {}", self.0)
    }

    fn state(&self) -> Vec<&'static str> {
        vec!["velocity"]
    }

    fn update<'g>(
        &self,
        WeightUpdate { weight, gradient, state, scalars, .. }: WeightUpdate<'_, 'g>,
    ) -> Tensor<'g> {
        state[0] = state[0] * self.0 + gradient;
        weight - state[0] * scalars[0]
    }
}

#[derive(Debug)]
struct Cosine;

impl CustomSchedule for Cosine {
    fn name(&self) -> String {
        "cosine".into()
    }

    fn factor(&self, done: u64, _warmup: u64, total: u64) -> f64 {
        (1.0 + (PI * done as f64 / total as f64).cos()) / 2.0
    }
}

fn main() -> Result<()> {
    let [model, train, out, text] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("usage: own_backbone MODEL TRAIN_FILE OUT TEXT");
    };
    let (start, run) = (Path::new(out).join("start"), Path::new(out).join("run"));
    let vocab_size = Preprocessor::load(model)?.special_tokens().vocab_size;
    NewModel::<BagOfWords>::new([vocab_size, 16]).save(model, &start)?;

    let encoder = EncoderOptions::new().backbone::<BagOfWords>();
    let training = TrainingOptions::new().epochs(40.0).learning_rate(0.05);
    let outcome = Job::new(start, run)
        .task("classify", ClassifyTask::new(train))
        .encoder(encoder.clone())
        .training(training.optimizer(Arc::new(Momentum(0.9))).custom_schedule(Arc::new(Cosine)))
        .run()?;

    let classifier = HeadOptions::new().encoder(encoder).load_classifier(outcome.model_dir())?;
    println!("{}", classifier.classify(&[text])?[0].label().unwrap_or_default());
    Ok(())
}

//! Defines a pre-norm encoder, trains it under a classifier, and loads the result as an `Embedder`.
//!
//! Usage: `pre_norm_backbone MODEL TRAIN_FILE OUT TEXT OTHER_TEXT...`. Only the preprocessor of `MODEL`
//! is used. It prints the cosine of the first text with each other one.

mod backbone;

use std::path::Path;

use anyhow::{Result, bail};
use diptych::custom::NewModel;
use diptych::encoder::EncoderOptions;
use diptych::preprocessor::Preprocessor;
use diptych::tasks::ClassifyTask;
use diptych::trainer::{Job, TrainingOptions};

use backbone::{Config, PreNormEncoder};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [model, train, out, _, _, ..] = &arguments[..] else {
        bail!("usage: pre_norm_backbone MODEL TRAIN_FILE OUT TEXT OTHER_TEXT...");
    };
    let (start, run) = (Path::new(out).join("start"), Path::new(out).join("run"));
    let vocab_size = Preprocessor::load(model)?.special_tokens().vocab_size;
    let config = Config {
        vocab_size,
        width: 32,
        inner_width: 48,
        heads: 2,
        layers: 2,
        window: 4,
        dropout: 0.1,
    };
    NewModel::<PreNormEncoder>::new(config).save(model, &start)?;

    let encoder = EncoderOptions::new().backbone::<PreNormEncoder>();
    let outcome = Job::new(start, run)
        .task("classify", ClassifyTask::new(train))
        .encoder(encoder.clone())
        .training(TrainingOptions::new().epochs(40.0).learning_rate(5e-3))
        .run()?;

    let texts = &arguments[3..];
    let embeddings = encoder.load_embedder(outcome.model_dir())?.embed(texts)?;
    for (text, embedding) in texts.iter().zip(embeddings.outer_iter()).skip(1) {
        println!("{:.3} {text}", embedding.dot(&embeddings.row(0)));
    }
    Ok(())
}

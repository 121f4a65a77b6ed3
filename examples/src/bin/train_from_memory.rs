//! Trains an embedder on pairs that are in memory, in a loop of its own, until each question finds its answer.
//!
//! `cargo run --release -p diptych-examples --bin train_from_memory MODEL OUT`

use anyhow::{Context, bail};
use diptych::data::DataSource;
use diptych::encoder::EncoderOptions;
use diptych::tasks::EmbedTask;
use diptych::trainer::{TaskTrainer, TrainingOptions};

const PAIRS: [(&str, &str); 4] = [
    ("when does it leave", "at dawn"),
    ("where is the harbour", "in the old town"),
    ("who won the race", "the brown fox"),
    ("what fell", "snow"),
];

fn main() -> anyhow::Result<()> {
    let [model, out] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("usage: train_from_memory MODEL OUT");
    };
    let pairs = DataSource::records("pairs", PAIRS)?;
    let task = EmbedTask::new(pairs.clone()).dev(pairs);
    let mut model =
        TaskTrainer::load(model, "embed", &task, &EncoderOptions::new(), &TrainingOptions::new())?;
    for batch in model.examples().clone().batches(4, Some(42), 0..50)? {
        let report = model.trainer_mut().step(&batch?, 1e-3)?;
        let score = model.evaluate()?.context("the task has dev data")?.score();
        println!("step {}: loss {:.3}, nDCG@10 {score:.1}", report.step, report.loss);
        if score == 100.0 {
            break;
        }
    }
    Ok(model.save(out)?)
}

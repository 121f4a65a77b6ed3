//! Diptych's side of `benches/gpu/check.py`, which prepares a work folder and judges the results.

mod workload;

use std::io::BufRead;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use diptych_encoder::{Device, EncoderOptions, Engine, HeadedModel, Precision};
use diptych_graph::conformance::check_primitives;
use diptych_qa::SpanHead;
use diptych_trainer::step::{Checkpoint, Example, PendingStep, TrainState};
use serde_json::{Value, json};

use workload::Workload;

#[derive(Parser)]
struct Arguments {
    job: Job,
    /// The folder that holds `model/` and `workload.json`.
    #[arg(long)]
    work: PathBuf,
    #[arg(long)]
    engine: Engine,
    #[arg(long)]
    device: Device,
    #[arg(long, default_value = "f32")]
    precision: Precision,
    #[arg(long)]
    plugin: Option<PathBuf>,
    #[arg(long, default_value = "1")]
    replicas: NonZeroUsize,
    #[arg(long)]
    recompute: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Job {
    /// Checks each primitive, and imports the model for the other jobs.
    Start,
    /// Saves the span logits for the first batch.
    Outputs,
    /// Saves the gradients for the first batch.
    Gradients,
    /// Takes steps on the first batch, without dropout.
    Steps,
    /// Compares a job that is saved and resumed with one that is not.
    Resume,
    /// Trains on every batch once for each line of standard input.
    Speed,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let options = EncoderOptions::new()
        .engine(arguments.engine)
        .device(arguments.device)
        .precision(arguments.precision)
        .replicated(arguments.replicas.get(), None);
    let options = arguments.plugin.into_iter().fold(options, EncoderOptions::plugin);
    let workload = Workload::read(arguments.work, options, arguments.recompute)?;
    let report = match arguments.job {
        Job::Start => start(&workload),
        Job::Outputs => outputs(&workload),
        Job::Gradients => gradients(&workload),
        Job::Steps => steps(&workload),
        Job::Resume => resume(&workload),
        Job::Speed => speed(&workload),
    }?;
    println!("{report}");
    Ok(())
}

fn start(workload: &Workload) -> Result<Value> {
    let mut executor = workload.options.open_executor()?;
    check_primitives(executor.as_mut());
    workload.import()?;
    Ok(json!({ "engine": executor.describe() }))
}

fn outputs(workload: &Workload) -> Result<Value> {
    let model =
        HeadedModel::<SpanHead>::load(workload.folder.join("imported"), None, &workload.options)?;
    let rows = Vec::from_iter(
        workload.batches[0].iter().map(|example| (&example.word_ids, &example.type_ids)),
    );
    let logits = model.run_rows(&rows)?.remove(0).values;
    Ok(json!({ "file": workload.save_tensors("outputs", &[("logits".to_owned(), logits)])? }))
}

fn gradients(workload: &Workload) -> Result<Value> {
    let gradients = workload.start(false, None)?.gradients(&workload.batches[0])?;
    let tensors = Vec::from_iter(
        gradients.by_variable.into_iter().map(|(variable, values)| (variable.name, values)),
    );
    Ok(json!({ "loss": gradients.loss, "file": workload.save_tensors("gradients", &tensors)? }))
}

fn steps(workload: &Workload) -> Result<Value> {
    Ok(
        json!({ "losses": train(&mut workload.start(false, None)?, workload, workload.first_batch_repeated())? }),
    )
}

fn resume(workload: &Workload) -> Result<Value> {
    let folder = workload.folder.join("checkpoint");
    let mut unbroken = workload.start(true, None)?;
    train(&mut unbroken, workload, workload.first_batch_repeated())?;
    unbroken.save(&folder, &())?;
    let at_checkpoint = weights(&unbroken)?;
    let unbroken_losses = train(&mut unbroken, workload, workload.first_batch_repeated())?;

    let mut resumed = workload.start(true, Some(&Checkpoint::open(&folder)?))?;
    let resumed_losses = train(&mut resumed, workload, workload.first_batch_repeated())?;
    let at_end = weights(&unbroken)?;
    let distance = |other: &[f32]| {
        at_end.iter().zip(other).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    Ok(json!({
        "unbroken_losses": unbroken_losses,
        "resumed_losses": resumed_losses,
        "distance_moved": distance(&at_checkpoint),
        "distance_apart": distance(&weights(&resumed)?),
    }))
}

fn speed(workload: &Workload) -> Result<Value> {
    let mut state = workload.start(true, None)?;
    for request in std::io::stdin().lock().lines() {
        request.context("reading standard input")?;
        let start = Instant::now();
        let losses = train(&mut state, workload, workload.batches.iter().map(Vec::as_slice))?;
        println!("{}", json!({ "seconds": start.elapsed().as_secs_f64(), "losses": losses }));
    }
    Ok(json!({ "programs": state.compiled_programs() }))
}

/// One update for each batch, with the host one step ahead of the device. Gives the losses.
fn train<'a>(
    state: &mut TrainState,
    workload: &Workload,
    batches: impl Iterator<Item = &'a [Example]>,
) -> Result<Vec<f32>> {
    let mut losses = Vec::new();
    let mut running: Option<PendingStep> = None;
    for batch in batches.map(Some).chain([None]) {
        let next = batch.map(|batch| state.step(&[batch], workload.learning_rate)).transpose()?;
        if let Some(previous) = std::mem::replace(&mut running, next) {
            losses.push(previous.wait()?.loss);
        }
    }
    Ok(losses)
}

fn weights(state: &TrainState) -> Result<Vec<f32>> {
    let weights: Result<Vec<_>, _> =
        state.trainable_variables().map(|variable| state.read(variable)).collect();
    Ok(weights?.concat())
}

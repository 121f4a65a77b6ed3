//! The flags behind [`TrainingOptions`], under the same names. That type has the defaults and checks the ranges.

use std::num::ParseIntError;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use diptych::trainer::{Perturbation, Schedule, TrainingOptions};

use crate::options::{set, set_each};

const BATCHES: &str = "Batches";
const OPTIMIZER: &str = "Optimizer";
const MODEL: &str = "Model";
const DEVICES: &str = "Several devices, and memory";
const RECORDS: &str = "Evaluation, logs and checkpoints";

#[derive(Args)]
pub struct TrainingFlags {
    /// Go on from the folder's last checkpoint, or from the start if it has none
    #[arg(long)]
    resume: Option<bool>,
    /// Replace an earlier job's results in the folder
    #[arg(long)]
    overwrite: Option<bool>,

    /// Passes over the data, which may be fractional [default: 3]
    #[arg(long, value_name = "X", help_heading = BATCHES)]
    epochs: Option<f64>,
    /// Updates to make, in place of --epochs; 0 saves the starting model
    #[arg(long, value_name = "N", value_parser = step_limit, help_heading = BATCHES)]
    max_steps: Option<StepLimit>,
    /// Examples that the devices take at once, between them [default: 8]
    #[arg(long, value_name = "N", help_heading = BATCHES)]
    batch_size: Option<usize>,
    /// Batches in an update [default: 1]
    #[arg(long, value_name = "N", help_heading = BATCHES)]
    accumulation_steps: Option<usize>,
    /// Give each epoch a new order; with =false it is the file's [default: true]
    #[arg(long, help_heading = BATCHES)]
    shuffle: Option<bool>,
    /// Decides the order, dropout and a new head's weights [default: 42]
    #[arg(long, value_name = "N", help_heading = BATCHES)]
    seed: Option<u64>,
    /// Where tokenized examples are kept [default: the per-user cache]
    #[arg(long, value_name = "DIR", help_heading = BATCHES)]
    example_cache: Option<PathBuf>,
    /// Also write every batch to this file, as JSON Lines in training order
    #[arg(long, value_name = "FILE", help_heading = BATCHES)]
    write_batches: Option<PathBuf>,

    /// The full learning rate [default: 5e-5]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    learning_rate: Option<f64>,
    /// What the rate does after the warm-up [default: linear]
    #[arg(long, help_heading = OPTIMIZER)]
    schedule: Option<ScheduleArg>,
    /// The share of the updates that warm up [default: 0.1]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    warmup_ratio: Option<f64>,
    /// Their number, in place of --warmup-ratio
    #[arg(long, value_name = "N", help_heading = OPTIMIZER)]
    warmup_steps: Option<u64>,
    /// AdamW's decay, which spares biases and norms [default: 0]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    weight_decay: Option<f64>,
    /// The decay of the gradient's mean [default: 0.9]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    adam_beta1: Option<f64>,
    /// The decay of its mean square [default: 0.999]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    adam_beta2: Option<f64>,
    /// Added to the root of the mean square [default: 1e-8]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    adam_epsilon: Option<f64>,
    /// Clip the whole gradient to this length; 0 turns clipping off [default: 1]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    max_grad_norm: Option<f64>,
    /// Take the mean off each row of a matrix's gradient
    #[arg(long, help_heading = OPTIMIZER)]
    centralize_gradients: Option<bool>,
    /// Turn Lookahead on, moving the slow weights every N updates (usually 5)
    #[arg(long, value_name = "N", help_heading = OPTIMIZER)]
    lookahead_steps: Option<u64>,
    /// How far the slow weights move [default: 0.5]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    lookahead_share: Option<f64>,
    /// Evaluate and save a moving average of the weights, with this decay (usually 0.999)
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    average_decay: Option<f64>,
    /// Also train on a word table that is moved against the model
    #[arg(long, value_name = "METHOD", help_heading = OPTIMIZER)]
    adversarial: Option<PerturbationArg>,
    /// The most that the table moves [default: 1]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    adversarial_radius: Option<f64>,
    /// The length of each of PGD's moves [default: 0.33]
    #[arg(long, value_name = "X", help_heading = OPTIMIZER)]
    pgd_step: Option<f64>,
    /// The number of PGD's moves [default: 3]
    #[arg(long, value_name = "N", help_heading = OPTIMIZER)]
    pgd_rounds: Option<usize>,

    /// The rate of every dropout [default: the model's]
    #[arg(long, value_name = "X", help_heading = MODEL)]
    dropout: Option<f64>,
    /// Cut the encoder to its first N layers
    #[arg(long, value_name = "N", help_heading = MODEL)]
    num_layers: Option<usize>,
    /// Train only the head
    #[arg(long, help_heading = MODEL)]
    freeze_encoder: Option<bool>,
    /// Leave the embeddings and the first N layers as they are
    #[arg(long, value_name = "N", help_heading = MODEL)]
    freeze_layers: Option<usize>,
    /// Start from a random head, even if the model has a trained one
    #[arg(long, help_heading = MODEL)]
    new_head: Option<bool>,

    /// Devices of this machine that share each batch; TF_CONFIG adds other machines [default: 1]
    #[arg(long, value_name = "N", help_heading = DEVICES)]
    replicas: Option<usize>,
    /// Compute each layer again for its gradients: a third more work, in far less memory
    #[arg(long, help_heading = DEVICES)]
    recompute: Option<bool>,
    /// How long another machine may be silent, or late to start [default: 300]
    #[arg(long, value_name = "SECONDS", help_heading = DEVICES)]
    worker_timeout: Option<u64>,

    /// Updates between evaluations; with 0 there is one, at the end [default: an epoch's]
    #[arg(long, value_name = "N", help_heading = RECORDS)]
    eval_steps: Option<u64>,
    /// End after N evaluations in a row with no gain
    #[arg(long, value_name = "N", help_heading = RECORDS)]
    patience: Option<u64>,
    /// Updates between lines of the log [default: 10]
    #[arg(long, value_name = "N", help_heading = RECORDS)]
    log_steps: Option<u64>,
    /// That interval as a share of the job
    #[arg(long, value_name = "X", conflicts_with = "log_steps", help_heading = RECORDS)]
    log_ratio: Option<f64>,
    /// Updates between checkpoints; with 0 only an interrupt saves one [default: ten minutes' worth]
    #[arg(long, value_name = "N", help_heading = RECORDS)]
    save_steps: Option<u64>,
    /// That interval as a share of the job
    #[arg(long, value_name = "X", conflicts_with = "save_steps", help_heading = RECORDS)]
    save_ratio: Option<f64>,
    /// Keep only the last N checkpoints [default: all if an interval is given, else 2]
    #[arg(long, value_name = "N", help_heading = RECORDS)]
    keep_checkpoints: Option<usize>,
}

impl TrainingFlags {
    pub fn into_options(self) -> TrainingOptions {
        let mut options = TrainingOptions::new();
        set_each!(options, self: resume, overwrite, epochs, batch_size, accumulation_steps, shuffle, seed);
        set_each!(options, self: example_cache, write_batches, learning_rate, schedule, warmup_ratio, warmup_steps);
        set_each!(options, self: weight_decay, adam_beta1, adam_beta2, adam_epsilon, max_grad_norm);
        set_each!(options, self: centralize_gradients, lookahead_steps, lookahead_share, average_decay);
        set_each!(options, self: adversarial, adversarial_radius, pgd_step, pgd_rounds);
        set_each!(options, self: dropout, num_layers, freeze_encoder, freeze_layers, new_head, replicas, recompute);
        set_each!(options, self: eval_steps, patience, log_steps, log_ratio, save_steps, save_ratio, keep_checkpoints);
        options = set(
            options,
            self.worker_timeout.map(Duration::from_secs),
            TrainingOptions::worker_timeout,
        );
        match self.max_steps {
            Some(StepLimit(Some(steps))) => options.max_steps(steps),
            _ => options,
        }
    }
}

#[derive(Clone, Copy)]
struct StepLimit(Option<u64>);

/// Hugging Face's scripts spell "no limit" as -1.
fn step_limit(text: &str) -> Result<StepLimit, ParseIntError> {
    (text != "-1").then(|| text.parse()).transpose().map(StepLimit)
}

#[derive(Clone, Copy, ValueEnum)]
enum ScheduleArg {
    /// Fall from the full rate to 0
    Linear,
    /// Fall to 0 on a line that began at step 0, as in BERT's script
    Triangular,
    /// Stay at the full rate
    Constant,
}

impl From<ScheduleArg> for Schedule {
    fn from(schedule: ScheduleArg) -> Self {
        match schedule {
            ScheduleArg::Linear => Self::Linear,
            ScheduleArg::Triangular => Self::Triangular,
            ScheduleArg::Constant => Self::Constant,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum PerturbationArg {
    /// One move along the gradient
    Fgm,
    /// Several moves, kept within the radius
    Pgd,
}

impl From<PerturbationArg> for Perturbation {
    fn from(perturbation: PerturbationArg) -> Self {
        match perturbation {
            PerturbationArg::Fgm => Self::Fgm,
            PerturbationArg::Pgd => Self::Pgd,
        }
    }
}

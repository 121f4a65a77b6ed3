//! What users choose about training, whatever the task.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use diptych_encoder::EncoderOptions;
use diptych_graph::{Cluster, Precision};
use serde::Serialize;

use crate::step::{AdamW, Adversarial, Freeze, Lookahead, Optimizer, StepSettings};
use crate::{CustomSchedule, Error, Schedule};

/// Declares each option once: its documentation, setter, field and default. Its name is also its
/// key in a job file and in a checkpoint, so one that is added later must default to `None`.
macro_rules! options {
    ($($(#[doc = $doc:literal])* $(#[serde($serde:meta)])? $name:ident($value:ty): $field:ty = $default:expr,)*) => {
        /// How to train. Values are checked when training starts, before any work.
        #[derive(Clone, Debug, Serialize)]
        #[must_use]
        pub struct TrainingOptions {
            $($(#[serde($serde)])? pub(crate) $name: $field,)*
        }

        impl Default for TrainingOptions {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl TrainingOptions {
            $(
                $(#[doc = $doc])*
                pub fn $name(mut self, $name: $value) -> Self {
                    self.$name = $name.into();
                    self
                }
            )*
        }
    };
}

options! {
    /// Passes over the examples, which may be fractional: 3.
    epochs(f64): f64 = 3.0,
    /// The number of updates, in place of [`epochs`](Self::epochs). With 0 the starting model is saved.
    max_steps(u64): Option<u64> = None,
    /// The examples that the devices take at once, between them: 8.
    batch_size(usize): usize = 8,
    /// The batches in an update: 1. The result is that of one larger batch.
    accumulation_steps(usize): usize = 1,
    /// Whether each epoch has a new order: true. Otherwise it is the file's.
    shuffle(bool): bool = true,
    /// Decides the order, the dropout masks and a new head's weights: 42.
    seed(u64): u64 = 42,

    /// The full learning rate: 5e-5.
    learning_rate(f64): f64 = 5e-5,
    /// What follows the warm-up: [`Schedule::Linear`].
    schedule(Schedule): Schedule = Schedule::Linear,
    /// A schedule of your own, in place of [`schedule`](Self::schedule).
    #[serde(skip)]
    custom_schedule(Arc<dyn CustomSchedule>): Option<Arc<dyn CustomSchedule>> = None,
    /// The share of the updates that warm up: 0.1.
    warmup_ratio(f64): f64 = 0.1,
    /// Their number, in place of [`warmup_ratio`](Self::warmup_ratio).
    warmup_steps(u64): Option<u64> = None,

    /// An optimizer of your own, in place of Adam.
    #[serde(skip)]
    optimizer(Arc<dyn Optimizer>): Option<Arc<dyn Optimizer>> = None,
    /// AdamW's decoupled decay, which spares biases and norms: 0.
    weight_decay(f64): f64 = 0.0,
    /// The decay of the gradient's mean: 0.9.
    adam_beta1(f64): f64 = 0.9,
    /// The decay of its mean square: 0.999.
    adam_beta2(f64): f64 = 0.999,
    /// Added to the root of the mean square: 1e-8.
    adam_epsilon(f64): f64 = 1e-8,
    /// The length to which a longer gradient is scaled down: 1. With 0 there is no clipping.
    max_grad_norm(f64): f64 = 1.0,
    /// Takes the mean off each row of a matrix's gradient.
    centralize_gradients(bool): bool = false,
    /// Turns Lookahead on, with this many updates between the moves of the slow weights.
    lookahead_steps(u64): Option<u64> = None,
    /// How far Lookahead's slow weights move: 0.5.
    lookahead_share(f64): f64 = 0.5,
    /// Keeps a moving average of the weights with this decay. It is what gets evaluated and saved.
    average_decay(f64): Option<f64> = None,
    /// Turns adversarial training on.
    adversarial(Perturbation): Option<Perturbation> = None,
    /// The most that adversarial training moves the word table: 1.
    adversarial_radius(f64): f64 = 1.0,
    /// The length of each of PGD's moves: 0.33.
    pgd_step(f64): f64 = 0.33,
    /// The number of PGD's moves: 3.
    pgd_rounds(usize): usize = 3,

    /// The rate of every dropout, in place of the model's own.
    dropout(f64): Option<f64> = None,
    /// Cuts the encoder to its first layers.
    num_layers(usize): Option<usize> = None,
    /// Trains only the heads.
    freeze_encoder(bool): bool = false,
    /// Leaves the embeddings, and this many layers after them, as they are.
    freeze_layers(usize): Option<usize> = None,
    /// Starts from a random head even if the model has a trained one.
    new_head(bool): bool = false,

    /// The devices of this machine that share each batch: 1. On a CPU they share its cores too.
    replicas(usize): usize = 1,
    /// Computes each layer again for its gradients, which takes a third more work and far less memory.
    recompute(bool): bool = false,
    /// Joins the cluster that this text of `TF_CONFIG` describes, on the `tensorflow` engine. Its
    /// server listens on every interface, with no authentication, until the process ends.
    #[serde(skip)]
    cluster(String): Option<String> = None,
    /// How long another worker may be silent, or late to start, before the job fails: five minutes.
    #[serde(skip)]
    worker_timeout(Duration): Duration = Duration::from_secs(300),

    /// The updates between evaluations: those of an epoch. With 0 only the last model is evaluated.
    eval_steps(u64): Option<u64> = None,
    /// Ends the job after this many evaluations in a row with no gain.
    patience(u64): Option<u64> = None,
    /// The updates between lines of the log: 10. With 0 only evaluations and the last step are logged.
    log_steps(u64): u64 = 10,
    /// That interval as a share of the job, in place of [`log_steps`](Self::log_steps).
    log_ratio(f64): Option<f64> = None,
    /// The updates between checkpoints: those of ten minutes. With 0 only a stopped job saves one.
    save_steps(u64): Option<u64> = None,
    /// That interval as a share of the job, in place of [`save_steps`](Self::save_steps).
    save_ratio(f64): Option<f64> = None,
    /// How many of the latest checkpoints to keep: all if an interval is set, and otherwise 2.
    keep_checkpoints(usize): Option<usize> = None,

    /// Goes on from the output folder's last checkpoint, or from the start if it has none.
    #[serde(skip)]
    resume(bool): bool = false,
    /// Replaces the results of an earlier job in the output folder.
    #[serde(skip)]
    overwrite(bool): bool = false,
    /// Once `stop_flag` is set, the job saves a checkpoint and ends with [`Error::Stopped`]. In a
    /// cluster, setting any worker's sets them all.
    #[serde(skip)]
    stop_flag(Arc<AtomicBool>): Arc<AtomicBool> = Arc::default(),
    /// Where tokenized examples are kept between jobs: `examples` in the per-user cache.
    #[serde(skip)]
    example_cache(PathBuf): Option<PathBuf> = None,
    /// Also writes every batch of the job to this file, as JSON Lines, for another program to train on.
    #[serde(skip)]
    write_batches(PathBuf): Option<PathBuf> = None,
}

/// A way to move the word table against the model, for an extra pass whose gradient is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Perturbation {
    /// One move along the gradient.
    Fgm,
    /// Several moves, kept within the radius.
    Pgd,
}

/// Dropout's random stream has 32 bits for the update's number.
pub(crate) const MAX_STEPS: u64 = u32::MAX as u64;
/// More than any one machine has.
const MAX_REPLICAS: usize = 64;

impl TrainingOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses what is out of range for any model.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        let replicas = self.replicas;
        Error::unless(
            (1..=MAX_REPLICAS).contains(&replicas),
            "replicas",
            replicas,
            format!("1 to {MAX_REPLICAS}"),
        )?;
        for (name, value) in [("epochs", self.epochs), ("learning_rate", self.learning_rate)] {
            Error::unless(value > 0.0 && value.is_finite(), name, value, "a number above 0")?;
        }
        let ratios = [
            ("warmup_ratio", Some(self.warmup_ratio)),
            ("log_ratio", self.log_ratio),
            ("save_ratio", self.save_ratio),
        ];
        for (name, ratio) in given(ratios) {
            Error::unless((0.0..=1.0).contains(&ratio), name, ratio, "0 to 1")?;
        }
        let shares = [
            ("adam_beta1", Some(self.adam_beta1)),
            ("adam_beta2", Some(self.adam_beta2)),
            ("average_decay", self.average_decay),
            ("dropout", self.dropout),
        ];
        for (name, share) in given(shares) {
            Error::unless((0.0..1.0).contains(&share), name, share, "at least 0 and below 1")?;
        }
        let sizes = [
            ("weight_decay", self.weight_decay),
            ("adam_epsilon", self.adam_epsilon),
            ("max_grad_norm", self.max_grad_norm),
            ("lookahead_share", self.lookahead_share),
            ("adversarial_radius", self.adversarial_radius),
            ("pgd_step", self.pgd_step),
        ];
        for (name, size) in sizes {
            Error::unless(
                size >= 0.0 && size.is_finite(),
                name,
                size,
                "a finite number that is not negative",
            )?;
        }
        let counts = [
            ("batch_size", 1, Some(self.batch_size as u64)),
            ("accumulation_steps", 1, Some(self.accumulation_steps as u64)),
            ("num_layers", 1, self.num_layers.map(|count| count as u64)),
            ("keep_checkpoints", 1, self.keep_checkpoints.map(|count| count as u64)),
            ("pgd_rounds", 1, Some(self.pgd_rounds as u64)),
            ("lookahead_steps", 1, self.lookahead_steps),
            ("patience", 1, self.patience),
            ("max_steps", 0, self.max_steps),
            ("warmup_steps", 0, self.warmup_steps),
            ("eval_steps", 0, self.eval_steps),
            ("log_steps", 0, Some(self.log_steps)),
            ("save_steps", 0, self.save_steps),
        ];
        for (name, least, count) in counts {
            let count = count.unwrap_or(least);
            Error::unless(
                (least..=MAX_STEPS).contains(&count),
                name,
                count,
                format!("{least} to {MAX_STEPS}"),
            )?;
        }
        let seconds = self.worker_timeout.as_secs();
        Error::unless(
            (1..=MAX_STEPS).contains(&seconds),
            "worker_timeout",
            seconds,
            format!("1 to {MAX_STEPS} seconds"),
        )?;
        self.parsed_cluster()?;
        self.check_switches()?;
        // TOML's integers are signed.
        Error::unless(
            i64::try_from(self.seed).is_ok(),
            "seed",
            self.seed,
            format!("at most {}", i64::MAX),
        )?;
        Error::unless(
            !(self.resume && self.overwrite),
            "overwrite",
            "on, and so is resume",
            "off, or do not resume",
        )?;
        let both = self.freeze_encoder && self.freeze_layers.is_some();
        Error::unless(
            !both,
            "freeze_encoder",
            "on, and freeze_layers is set",
            "off, or leave freeze_layers out",
        )
    }

    /// Refuses a setting of a method that is off. A saved job spells out the defaults, so those pass.
    fn check_switches(&self) -> Result<(), Error> {
        let (usual, is_pgd) = (Self::default(), self.adversarial == Some(Perturbation::Pgd));
        let has_usual_share = self.lookahead_share == usual.lookahead_share;
        let has_usual_radius = self.adversarial_radius == usual.adversarial_radius;
        for (name, is_fine, switch) in [
            (
                "lookahead_share",
                has_usual_share || self.lookahead_steps.is_some(),
                "lookahead_steps",
            ),
            ("adversarial_radius", has_usual_radius || self.adversarial.is_some(), "adversarial"),
            ("pgd_step", is_pgd || self.pgd_step == usual.pgd_step, "adversarial to pgd"),
            ("pgd_rounds", is_pgd || self.pgd_rounds == usual.pgd_rounds, "adversarial to pgd"),
        ] {
            Error::unless(
                is_fine,
                name,
                "set, but has no effect",
                format!("nothing, or set {switch}"),
            )?;
        }
        Ok(())
    }

    /// Also refuses what needs dev data, in a job that has none.
    #[doc(hidden)]
    pub fn check_job(&self, has_dev: bool) -> Result<(), Error> {
        for (name, value) in [("patience", self.patience), ("eval_steps", self.eval_steps)] {
            Error::unless(
                has_dev || value.is_none(),
                name,
                "set, but there is no dev file",
                "nothing, or give a dev file",
            )?;
        }
        self.check()
    }

    /// The number of devices over all workers.
    #[doc(hidden)]
    pub fn total_replicas(&self) -> Result<usize, Error> {
        Ok(self
            .replicas
            .saturating_mul(self.parsed_cluster()?.map_or(1, |cluster| cluster.addresses.len())))
    }

    /// `engine`, on the replicas and the cluster of these options.
    #[doc(hidden)]
    pub fn replicate(&self, engine: &EncoderOptions) -> Result<EncoderOptions, Error> {
        Ok(engine.clone().replicated(self.replicas, self.parsed_cluster()?))
    }

    /// Whether this process is the one that writes.
    pub(crate) fn is_chief(&self) -> Result<bool, Error> {
        Ok(self.parsed_cluster()?.is_none_or(|cluster| cluster.worker == 0))
    }

    fn parsed_cluster(&self) -> Result<Option<Cluster>, Error> {
        crate::cluster::parse(
            self.cluster.as_deref().unwrap_or_default(),
            self.worker_timeout,
            Arc::clone(&self.stop_flag),
        )
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop_flag.load(Ordering::Relaxed)
    }

    pub(crate) fn step_settings(&self, precision: Precision) -> StepSettings {
        let radius = self.adversarial_radius as f32;
        StepSettings {
            optimizer: AdamW {
                replacement: self.optimizer.clone(),
                beta1: self.adam_beta1,
                beta2: self.adam_beta2,
                epsilon: self.adam_epsilon,
                weight_decay: self.weight_decay,
                max_gradient_norm: (self.max_grad_norm > 0.0).then_some(self.max_grad_norm),
                centralize_gradients: self.centralize_gradients,
                lookahead: self
                    .lookahead_steps
                    .map(|period| Lookahead { period, share: self.lookahead_share }),
                average_decay: self.average_decay,
            },
            freeze: match self.freeze_encoder {
                true => Freeze::Encoder,
                false => self.freeze_layers.map_or(Freeze::Nothing, Freeze::Layers),
            },
            adversarial: match self.adversarial {
                None => Adversarial::Off,
                Some(Perturbation::Fgm) => Adversarial::Fgm { radius },
                Some(Perturbation::Pgd) => {
                    Adversarial::Pgd { radius, step: self.pgd_step as f32, rounds: self.pgd_rounds }
                }
            },
            precision,
            dropout: self.dropout != Some(0.0),
            recompute: self.recompute,
            seed: self.seed,
        }
    }
}

fn given<const N: usize>(
    values: [(&'static str, Option<f64>); N],
) -> impl Iterator<Item = (&'static str, f64)> {
    values.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

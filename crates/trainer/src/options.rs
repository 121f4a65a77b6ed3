//! What users choose about training, whatever the task.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use diptych_encoder::EncoderOptions;
use diptych_graph::{Cluster, Replicas};
use serde::Serialize;

use crate::setting::Relation::{Contradicts, Excludes, Overrides};
use crate::setting::{Field, Key, ValueKind};
use crate::step::Optimizer;
use crate::steps::Steps;
use crate::{CustomSchedule, Error, Schedule};

macro_rules! last_type {
    ($only:ty) => {
        $only
    };
    ($first:ty, $last:ty) => {
        $last
    };
}

/// Declares each option once, as `name(setter's type where range): field's type = default => key`.
///
/// The name is that of its field, its setter, its key in a job file and its flag, and the comment
/// is both its documentation and its help. An option with no key can only be set from Rust.
/// Where a key takes more than the setter does, its own type follows the setter's after `|`.
/// Checkpoints record the options that are set, so one that is added later must default to `None`.
macro_rules! options {
    ($($group:literal {$(
        $(#[doc = $doc:literal])*
        $(#[serde($serde:meta)])?
        $name:ident($value:ty $(| $parsed:ty)? $(where $range:expr)?): $field:ty = $default:expr $(=> $key:expr)?,
    )*})*) => {
        /// How to train. Values are checked when training starts, before any work.
        #[derive(Clone, Debug, Serialize)]
        #[must_use]
        pub struct TrainingOptions {
            $($($(#[serde($serde)])? pub(crate) $name: $field,)*)*
        }

        impl Default for TrainingOptions {
            fn default() -> Self {
                Self { $($($name: $default,)*)* }
            }
        }

        impl TrainingOptions {
            $($(
                $(#[doc = $doc])*
                pub fn $name(mut self, $name: $value) -> Self {
                    self.$name = $name.into();
                    self
                }
            )*)*

            fn check_ranges(&self) -> Result<(), Error> {
                $($($(if let Some(value) = Option::<$value>::from(self.$name) {
                    let (is_within, allowed) = $range(value);
                    Error::unless(is_within, stringify!($name), value, allowed)?;
                })?)*)*
                Ok(())
            }
        }

        /// The options that a job file or a flag can set.
        pub fn training_fields() -> Vec<Field<TrainingOptions>> {
            let mut fields = Vec::new();
            $($({
                #[allow(dead_code, reason = "an option may have no key")]
                type Parsed = last_type!($value $(, $parsed)?);
                let _about = [stringify!($name), $group, concat!($($doc),*)];
                $(fields.push(Key::<Parsed>::field($key, _about, |options: &mut TrainingOptions, value| {
                    options.$name = value.into();
                }));)?
            })*)*
            fields
        }
    };
}

options! {
    "Job" {
        /// Resumes from the output folder's last checkpoint, or starts afresh if it has none. With more
        /// `epochs` or `max_steps` it extends the job, and otherwise a finished job stays as it is.
        #[serde(skip)]
        resume(bool): bool = false => Key::switch(),
        /// Replaces the results of an earlier job in the output folder. Other files stay.
        #[serde(skip)]
        overwrite(bool): bool = false
            => Key::switch().aliases(&["overwrite_output_dir"]).related(Contradicts, "resume"),
        /// Once `stop_flag` is set, the job saves a checkpoint and ends with [`Error::Stopped`]. In a
        /// cluster, setting any worker's sets them all.
        #[serde(skip)]
        stop_flag(Arc<AtomicBool>): Arc<AtomicBool> = Arc::default(),
    }
    "Batches" {
        /// The number of passes over the training data, which may be fractional. The default is 3.
        epochs(f64 where positive): f64 = 3.0 => Key::text("X").aliases(&["num_train_epochs"]),
        /// The number of updates, in place of `epochs`. With 0, the starting model is saved.
        max_steps(u64 where at_least(0)): Option<u64> = None
            => step_limit().related(Overrides, "epochs"),
        /// The number of examples in a batch, over all devices. The default is 8.
        batch_size(usize where at_least(1)): usize = 8 => Key::text("N"),
        /// Gradient accumulation: the number of batches in one update. The default is 1.
        accumulation_steps(usize where at_least(1)): usize = 1
            => Key::text("N").aliases(&["gradient_accumulation_steps"]),
        /// Shuffles the examples in every epoch, which is the default. Otherwise they keep the file's order.
        shuffle(bool): bool = true => Key::switch(),
        /// The seed of the shuffle, the dropout masks and a new head's weights. The default is 42.
        seed(u64 where fits_toml): u64 = 42 => Key::text("N"),
        /// The folder that keeps tokenized examples between jobs. The default is in the per-user cache.
        #[serde(skip)]
        example_cache(PathBuf): Option<PathBuf> = None
            => Key::path("DIR").aliases(&["feature_dir"]),
        /// Also writes every batch to this file, as JSON Lines in training order.
        #[serde(skip)]
        write_batches(PathBuf): Option<PathBuf> = None => Key::path("FILE"),
    }
    "Learning rate" {
        /// The peak learning rate. The default is 5e-5.
        learning_rate(f64 where positive): f64 = 5e-5 => Key::text("X"),
        /// The learning rate after the warm-up. `linear`, the default, decays from the peak to 0.
        /// `triangular` decays on a line that began at step 0, as in BERT's script.
        schedule(Schedule): Schedule = Schedule::Linear => Key::one_of([
            ("linear", Schedule::Linear),
            ("triangular", Schedule::Triangular),
            ("constant", Schedule::Constant),
        ]),
        /// A schedule of your own, in place of [`schedule`](Self::schedule).
        #[serde(skip)]
        custom_schedule(Arc<dyn CustomSchedule>): Option<Arc<dyn CustomSchedule>> = None,
        /// The share of the updates in which the learning rate warms up from 0. The default is 0.1.
        warmup_ratio(f64 where ratio): f64 = 0.1 => Key::text("X"),
        /// The number of warm-up updates, in place of `warmup_ratio`. A flag or a key below 1 is a
        /// share of the job.
        warmup_steps(u64 | Steps where at_least(0)): Steps = Steps::Unset
            => Key::text("N").related(Overrides, "warmup_ratio"),
    }
    "Optimizer" {
        /// An optimizer of your own, in place of Adam.
        #[serde(skip)]
        optimizer(Arc<dyn Optimizer>): Option<Arc<dyn Optimizer>> = None,
        /// AdamW's decoupled weight decay, which spares biases and norms. The default is 0.
        weight_decay(f64 where not_negative): f64 = 0.0 => Key::text("X"),
        /// Adam's beta1. The default is 0.9.
        adam_beta1(f64 where below_one): f64 = 0.9 => Key::text("X"),
        /// Adam's beta2. The default is 0.999.
        adam_beta2(f64 where below_one): f64 = 0.999 => Key::text("X"),
        /// Adam's epsilon. The default is 1e-8.
        adam_epsilon(f64 where not_negative): f64 = 1e-8 => Key::text("X"),
        /// Gradient clipping: the largest global norm. The default is 1, and 0 turns clipping off.
        max_grad_norm(f64 where not_negative): f64 = 1.0 => Key::text("X"),
        /// Gradient centralization: subtracts the mean from each row of a matrix's gradient.
        centralize_gradients(bool): bool = false => Key::switch().aliases(&["gc"]),
        /// Turns Lookahead on, with this many updates between steps of its slow weights (usually 5).
        lookahead_steps(u64 where at_least(1)): Option<u64> = None => Key::text("N"),
        /// Lookahead's step size for the slow weights (alpha). The default is 0.5.
        lookahead_share(f64 where not_negative): f64 = 0.5 => Key::text("X"),
        /// Evaluates and saves an exponential moving average of the weights, with this decay (usually 0.999).
        average_decay(f64 where below_one): Option<f64> = None => Key::text("X"),
        /// Adversarial training: perturbs the word embeddings, with FGM or PGD.
        adversarial(Perturbation): Option<Perturbation> = None
            => Key::one_of([("fgm", Perturbation::Fgm), ("pgd", Perturbation::Pgd)]),
        /// The largest L2 norm of the adversarial perturbation (epsilon). The default is 1.
        adversarial_radius(f64 where not_negative): f64 = 1.0 => Key::text("X"),
        /// PGD's step size (alpha). The default is 0.33.
        pgd_step(f64 where not_negative): f64 = 0.33 => Key::text("X"),
        /// The number of PGD's steps. The default is 3.
        pgd_rounds(usize where at_least(1)): usize = 3 => Key::text("N"),
    }
    "Model" {
        /// The rate of every dropout layer. The default is the model's own.
        dropout(f64 where below_one): Option<f64> = None => Key::text("X"),
        /// Keeps only this many of the encoder's layers, from the first.
        num_layers(usize where at_least(1)): Option<usize> = None => Key::text("N"),
        /// Takes the `num_layers` evenly spaced, from the first to the last. A student that starts from
        /// its teacher usually does better so.
        spread_layers(bool): Option<bool> = None => Key::switch(),
        /// Freezes the whole encoder, and trains only the heads.
        freeze_encoder(bool): bool = false => Key::switch(),
        /// Freezes the embeddings and this many of the encoder's first layers.
        freeze_layers(usize): Option<usize> = None
            => Key::text("N").related(Contradicts, "freeze_encoder"),
        /// Starts from a randomly initialized head, even if the model has a trained one.
        new_head(bool): bool = false => Key::switch(),
        /// Keeps `[SEP]`, `<s>` and the other special tokens as text where a text spells them out.
        /// The trained model remembers it.
        split_special_tokens(bool): Option<bool> = None => Key::switch(),
    }
    "LoRA" {
        /// Freezes the encoder, and trains low-rank adapters of this rank (usually 8) and the heads.
        /// The saved model has the adapters merged. LoRA usually needs a learning rate of about 5e-4.
        lora_rank(usize where between(1, MAX_RANK)): Option<usize> = None => Key::text("R").aliases(&["lora_r"]),
        /// An adapter's update is multiplied by alpha / rank. The default is twice the rank.
        lora_alpha(f64 where positive): Option<f64> = None => Key::text("X"),
        /// The dropout rate on each adapter's input. The default is 0.
        lora_dropout(f64 where below_one): Option<f64> = None => Key::text("X"),
        /// The layers that get adapters: attention's query and value (the default), all of attention,
        /// or all dense layers of the encoder's blocks.
        lora_targets(LoraTargets): Option<LoraTargets> = None => Key::one_of([
            ("query-value", LoraTargets::QueryValue),
            ("attention", LoraTargets::Attention),
            ("all", LoraTargets::All),
        ]),
    }
    "Several devices, and memory" {
        /// Data parallelism: the number of this machine's devices that share each batch. The
        /// default is 1. On a CPU they share its cores and need the tensorflow or the pjrt engine.
        /// TF_CONFIG adds other machines.
        replicas(usize where between(1, MAX_REPLICAS)): usize = 1 => Key::text("N").may_change(),
        /// Gradient checkpointing: recomputes each layer in the backward pass, which takes a third
        /// more work and far less memory.
        recompute(bool): bool = false
            => Key::switch().aliases(&["gradient_checkpointing"]).may_change(),
        /// About the most tokens that a device computes at once. A larger batch runs in parts, with the
        /// same result, in-batch negatives included. The default suits the device and the loss.
        launch_tokens(usize where at_least(1)): Option<usize> = None => Key::text("N").may_change(),
        /// Joins the cluster that this text of `TF_CONFIG` describes, on the `tensorflow` engine. Its
        /// server listens on every interface, with no authentication, until the process ends.
        #[serde(skip)]
        cluster(String): Option<String> = None,
        /// How long another machine may be silent, or late to start, before the job fails. The
        /// default is 300 seconds.
        #[serde(skip)]
        worker_timeout(Duration): Duration = Duration::from_secs(300) => seconds(),
    }
    "Evaluation, logs and checkpoints" {
        /// The number of updates between evaluations. The default is one epoch, and with 0 only the
        /// last model is evaluated. A flag or a key below 1 is a share of the job.
        eval_steps(u64 | Steps where at_least(0)): Steps = Steps::Unset => Key::text("N"),
        /// The dev score that chooses the best model, by its name in metrics.json: `macro_f1`, `loss` or
        /// `labels/spam/recall`, for example. The default is the task's main score.
        select_by(String): Option<String> = None => Key::text("SCORE").aliases(&["metric_for_best_model"]),
        /// Early stopping: ends the job after this many evaluations in a row with no gain.
        patience(u64 where at_least(1)): Option<u64> = None => Key::text("N"),
        /// The number of updates between lines of the log. The default is 10, and with 0 only
        /// evaluations and the last step are logged. A flag or a key below 1 is a share of the job.
        log_steps(u64 | Steps where at_least(0)): Steps = Steps::Count(10)
            => Key::text("N").aliases(&["logging_steps"]).may_change(),
        /// The interval between lines of the log as a share of the job, in place of `log_steps`.
        log_ratio(f64 where ratio): Option<f64> = None
            => Key::text("X").aliases(&["logging_ratio"]).related(Excludes, "log_steps").may_change(),
        /// The number of updates between checkpoints. By default one is saved every ten minutes,
        /// and with 0 only when the job is interrupted. A flag or a key below 1 is a share of the job.
        save_steps(u64 | Steps where at_least(0)): Steps = Steps::Unset => Key::text("N").may_change(),
        /// The interval between checkpoints as a share of the job, in place of `save_steps`.
        save_ratio(f64 where ratio): Option<f64> = None
            => Key::text("X").related(Excludes, "save_steps").may_change(),
        /// How many of the latest checkpoints to keep. The default is all if an interval is set, and
        /// otherwise 2.
        keep_checkpoints(usize where at_least(1)): Option<usize> = None
            => Key::text("N").aliases(&["save_total_limit"]).may_change(),
    }
}

/// Hugging Face's scripts spell "no limit" as -1.
fn step_limit() -> Key<u64> {
    Key::parsed(ValueKind::Text("N"), |text| (text != "-1").then(|| text.parse()).transpose())
}

fn seconds() -> Key<Duration> {
    Key::parsed(ValueKind::Text("SECONDS"), |text| text.parse().map(Duration::from_secs).map(Some))
}

/// A method of adversarial training, which adds the gradient of a pass with perturbed word embeddings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Perturbation {
    /// The fast gradient method: one step along the gradient.
    Fgm,
    /// Projected gradient descent: several steps, kept within the radius.
    Pgd,
}

/// The dense layers of each block that get LoRA adapters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LoraTargets {
    /// Attention's query and value, as in PEFT. Where a family has one layer for those and the key, it is that layer.
    #[default]
    QueryValue,
    /// Attention's query, key, value and output.
    Attention,
    /// Those, and the feed-forward network's layers.
    All,
}

/// A rank above any encoder's width saves nothing.
const MAX_RANK: u64 = 1024;
/// Dropout's random stream has 32 bits for the update's number.
pub(crate) const MAX_STEPS: u64 = u32::MAX as u64;
/// More than any one machine has.
const MAX_REPLICAS: u64 = 64;
/// TOML's integers are signed.
const MAX_SEED: u64 = i64::MAX as u64;

/// Whether a value is within a range, and that range in words.
type InRange = (bool, String);

fn positive(value: f64) -> InRange {
    (value > 0.0 && value.is_finite(), "a number above 0".into())
}

fn not_negative(value: f64) -> InRange {
    (value >= 0.0 && value.is_finite(), "a finite number that is not negative".into())
}

fn ratio(value: f64) -> InRange {
    ((0.0..=1.0).contains(&value), "0 to 1".into())
}

fn below_one(value: f64) -> InRange {
    ((0.0..1.0).contains(&value), "at least 0 and below 1".into())
}

fn between<V: TryInto<u64>>(least: u64, most: u64) -> impl Fn(V) -> InRange {
    move |value| {
        let is_within = value.try_into().is_ok_and(|value| (least..=most).contains(&value));
        (is_within, format!("{least} to {most}"))
    }
}

fn at_least<V: TryInto<u64>>(least: u64) -> impl Fn(V) -> InRange {
    between(least, MAX_STEPS)
}

fn fits_toml(seed: u64) -> InRange {
    (seed <= MAX_SEED, format!("at most {MAX_SEED}"))
}

impl TrainingOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses what is out of range for any model.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_ranges()?;
        let (seconds, allowed) =
            (self.worker_timeout.as_secs(), format!("1 to {MAX_STEPS} seconds"));
        Error::unless((1..=MAX_STEPS).contains(&seconds), "worker_timeout", seconds, allowed)?;
        self.parsed_cluster()?;
        self.check_switches()?;
        let both = self.resume && self.overwrite;
        Error::unless(!both, "overwrite", "on, and so is resume", "off, or do not resume")?;
        let both = self.freeze_encoder && self.lora_rank.is_some();
        let allowed = "off, since LoRA freezes the encoder and trains adapters in it";
        Error::unless(!both, "freeze_encoder", "on, and lora_rank is set", allowed)?;
        let both = self.launch_tokens.is_some() && self.adversarial.is_some();
        let allowed = "nothing, since adversarial training needs each batch whole";
        Error::unless(!both, "launch_tokens", "set", allowed)?;
        let both = self.freeze_encoder && self.freeze_layers.is_some();
        let allowed = "off, or leave freeze_layers out";
        Error::unless(!both, "freeze_encoder", "on, and freeze_layers is set", allowed)
    }

    /// Refuses a setting of a method that is off. A saved job spells out the defaults, so those pass.
    fn check_switches(&self) -> Result<(), Error> {
        let (usual, is_pgd) = (Self::default(), self.adversarial == Some(Perturbation::Pgd));
        let share_is_fine =
            self.lookahead_share == usual.lookahead_share || self.lookahead_steps.is_some();
        let radius_is_fine =
            self.adversarial_radius == usual.adversarial_radius || self.adversarial.is_some();
        let has_lora = self.lora_rank.is_some();
        for (name, is_fine, switch) in [
            (
                "spread_layers",
                self.spread_layers != Some(true) || self.num_layers.is_some(),
                "num_layers",
            ),
            ("lora_alpha", has_lora || self.lora_alpha.is_none(), "lora_rank"),
            ("lora_dropout", has_lora || self.lora_dropout.is_none(), "lora_rank"),
            ("lora_targets", has_lora || self.lora_targets.is_none(), "lora_rank"),
            ("lookahead_share", share_is_fine, "lookahead_steps"),
            ("adversarial_radius", radius_is_fine, "adversarial"),
            ("pgd_step", is_pgd || self.pgd_step == usual.pgd_step, "adversarial to pgd"),
            ("pgd_rounds", is_pgd || self.pgd_rounds == usual.pgd_rounds, "adversarial to pgd"),
        ] {
            let allowed = format!("nothing, or set {switch}");
            Error::unless(is_fine, name, "set, but has no effect", allowed)?;
        }
        Ok(())
    }

    /// Refuses what is out of range, and what needs dev data in a job that has none.
    #[doc(hidden)]
    pub fn check_job(&self, has_dev: bool) -> Result<(), Error> {
        let (value, allowed) =
            ("set, but there is no dev file", "nothing, or give a dev file or a dev_share");
        Error::unless(has_dev || self.select_by.is_none(), "select_by", value, allowed)?;
        Error::unless(has_dev || self.patience.is_none(), "patience", value, allowed)?;
        Error::unless(has_dev || self.eval_steps == Steps::Unset, "eval_steps", value, allowed)?;
        self.check()
    }

    /// The devices and workers that share each batch.
    #[doc(hidden)]
    pub fn devices(&self) -> Result<Replicas, Error> {
        Ok(Replicas::new(self.replicas, self.parsed_cluster()?.as_ref()))
    }

    /// `engine`, on the replicas and the cluster of these options.
    pub(crate) fn replicate(&self, engine: &EncoderOptions) -> Result<EncoderOptions, Error> {
        Ok(engine.clone().replicated(self.replicas, self.parsed_cluster()?))
    }

    fn parsed_cluster(&self) -> Result<Option<Cluster>, Error> {
        let text = self.cluster.as_deref().unwrap_or_default();
        crate::cluster::parse(text, self.worker_timeout, Arc::clone(&self.stop_flag))
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop_flag.load(Ordering::Relaxed)
    }
}

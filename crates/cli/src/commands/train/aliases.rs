//! The names and spellings of Hugging Face's training scripts, where they mean the same as ours.

use std::any::TypeId;
use std::path::PathBuf;

use clap::{Arg, Args};
use diptych::trainer::{self, Perturbation, TrainingOptions};

use crate::failure::Usage;

/// Each flag's other names.
const ALIASES: &[(&str, &[&str])] = &[
    ("model", &["model_name_or_path"]),
    ("train", &["train_file"]),
    ("dev", &["predict_file", "validation_file"]),
    ("test", &["test_file"]),
    ("out", &["output_dir"]),
    ("overwrite", &["overwrite_output_dir"]),
    ("epochs", &["num_train_epochs"]),
    ("per_device_train_batch_size", &["per_gpu_train_batch_size"]),
    ("recompute", &["gradient_checkpointing"]),
    ("accumulation_steps", &["gradient_accumulation_steps"]),
    ("example_cache", &["feature_dir"]),
    ("centralize_gradients", &["gc"]),
    ("log_steps", &["logging_steps"]),
    ("log_ratio", &["logging_ratio"]),
    ("keep_checkpoints", &["save_total_limit"]),
    ("allow_no_answer", &["version_2_with_negative"]),
];

/// Gives a flag its aliases, each with dashes and with underscores, and the rules that all flags share.
pub fn complete(mut arg: Arg) -> Arg {
    if arg.is_positional() {
        return arg;
    }
    let id = arg.get_id().to_string();
    let others = ALIASES
        .iter()
        .filter(|(name, _)| *name == id)
        .flat_map(|(_, others)| others.iter().copied());
    for name in others.chain([id.as_str()]) {
        for spelling in [name.to_owned(), name.replace('_', "-")] {
            if arg.get_long() != Some(&spelling)
                && !arg.get_all_aliases().unwrap_or_default().contains(&&*spelling)
            {
                arg = arg.alias(&*spelling.leak());
            }
        }
    }
    if id == "engine" {
        arg = arg.help("What computes [default: tensorflow on the CPU or a cluster, pjrt elsewhere unless only tensorflow has CUDA]");
    }
    if is_switch(&arg) {
        // It is on when it stands alone, and `=false` overrides a job file.
        arg.value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .hide_possible_values(true)
    } else {
        arg.allow_negative_numbers(true)
    }
}

pub fn is_switch(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == TypeId::of::<bool>()
}

/// Flags of those scripts that are no mere alias. The help leaves them out.
#[derive(Args)]
pub struct InheritedFlags {
    #[arg(long, hide = true)]
    data_dir: Option<PathBuf>,
    #[arg(long, hide = true, conflicts_with = "batch_size")]
    per_device_train_batch_size: Option<usize>,
    #[arg(long, hide = true, conflicts_with_all = ["adversarial", "do_pgd"])]
    do_fgm: Option<bool>,
    #[arg(long, hide = true, conflicts_with = "adversarial")]
    do_pgd: Option<bool>,
    // These ask for what happens anyway, given the files.
    #[arg(long, hide = true)]
    do_train: Option<bool>,
    #[arg(long, hide = true, aliases = ["evaluate_during_training", "evaluate-during-training"])]
    do_eval: Option<bool>,
    #[arg(long, hide = true, aliases = ["do_predict", "do-predict"])]
    do_test: Option<bool>,
    #[arg(long, hide = true, conflicts_with = "device")]
    no_cuda: Option<bool>,
}

impl InheritedFlags {
    /// The train, dev and test files, within `data_dir`.
    pub fn place(&self, files: [Option<PathBuf>; 3]) -> Result<[Option<PathBuf>; 3], Usage> {
        let wishes = [("train", self.do_train), ("dev", self.do_eval), ("test", self.do_test)];
        for ((name, wish), file) in wishes.into_iter().zip(&files) {
            if wish.is_some_and(|wanted| wanted != file.is_some()) {
                return Err(Usage(format!(
                    "a --do_ flag disagrees with --{name}\nhelp: the {name} file is used exactly when --{name} names one"
                )));
            }
        }
        Ok(files.map(|file| Some(self.data_dir.clone().unwrap_or_default().join(file?))))
    }

    pub fn apply(&self, mut options: TrainingOptions) -> Result<TrainingOptions, trainer::Error> {
        if let Some(size) = self.per_device_train_batch_size {
            let devices = options.total_replicas()?;
            options = options.batch_size(size.saturating_mul(devices));
        }
        Ok(match (self.do_fgm, self.do_pgd) {
            (Some(true), _) => options.adversarial(Perturbation::Fgm),
            (_, Some(true)) => options.adversarial(Perturbation::Pgd),
            _ => options,
        })
    }
}

//! The settings that a job has once, besides its training options, and how any setting is declared.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use diptych_encoder::{AttentionKernel, Device, EncoderOptions, Engine, Precision};
use diptych_trainer::setting::Relation::Excludes;
use diptych_trainer::setting::{Field, Key, ValueKind, refusal};
use diptych_trainer::{Error, Mix, Perturbation, TrainingOptions};

/// Declares each setting once, as `name: type => key`. The name is that of its field, its key in a
/// job file and its flag, and the comment is its help.
macro_rules! settings {
    ($(#[$about:meta])* struct $struct:ident {$($group:literal {$(
        $(#[doc = $doc:literal])* $name:ident: $type:ty => $key:expr,
    )*})*}) => {
        $(#[$about])*
        #[derive(Default)]
        pub(super) struct $struct {
            $($(pub $name: Option<$type>,)*)*
        }

        impl $struct {
            pub fn fields() -> Vec<Field<Self>> {
                vec![$($(Key::<$type>::field(
                    $key,
                    [stringify!($name), $group, concat!($($doc),*)],
                    |settings: &mut Self, value| settings.$name = Some(value),
                ),)*)*]
            }
        }
    };
}
pub(super) use settings;

/// Calls a builder's setter for each of these settings that was given. It has the setting's name unless one follows.
macro_rules! set {
    ($builder:expr, $settings:ident: $($name:ident $(=> $setter:ident)?),+) => {{
        let mut builder = $builder;
        $(if let Some(value) = $settings.$name.clone() {
            builder = set!(@call builder, value, $($setter)? $name);
        })+
        builder
    }};
    (@call $builder:ident, $value:ident, $setter:ident $($name:ident)?) => { $builder.$setter($value) };
}
pub(super) use set;

settings! {
    /// What a job has once, whatever its tasks.
    struct JobSettings {
        "Job" {
            /// The model to start from: a folder, an archive, a URL, or ORG/NAME[@REVISION] on huggingface.co.
            model: PathBuf => Key::path("HANDLE").aliases(&["model_name_or_path"]),
            /// The folder for the trained model, the checkpoints and the logs.
            out: PathBuf => Key::path("DIR").aliases(&["output_dir"]),
            /// The name to save the head under. The default is the task's name.
            head: String => Key::text("NAME"),
            /// Does not train, but compiles the largest step for a GPU (h100) or a TPU slice
            /// (v5e:2x2), and says whether it fits in memory.
            compile_only: String => Key::text("TARGET"),
            /// Multiplies the steps of the only task, as the job file of a `mixed_task` records it.
            ratio: f64 => Key::text("X").unlisted(),
        }
        "Flags of Hugging Face's scripts" {
            /// The folder that the data files are in.
            data_dir: PathBuf => Key::path("DIR").unlisted(),
            /// The number of examples in a batch on each device.
            per_device_train_batch_size: usize => Key::text("N").unlisted()
                .aliases(&["per_gpu_train_batch_size"]).related(Excludes, "batch_size"),
            /// Turns on adversarial training with FGM.
            do_fgm: bool
                => Key::switch().unlisted().related(Excludes, "adversarial").related(Excludes, "do_pgd"),
            /// Turns on adversarial training with PGD.
            do_pgd: bool => Key::switch().unlisted().related(Excludes, "adversarial"),
            /// Must agree with whether a training file is given.
            do_train: bool => Key::switch().unlisted(),
            /// Must agree with whether a dev file is given.
            do_eval: bool => Key::switch().unlisted().aliases(&["evaluate_during_training"]),
            /// Must agree with whether a test file is given.
            do_test: bool => Key::switch().unlisted().aliases(&["do_predict"]),
            /// Trains on the CPU.
            no_cuda: bool => Key::switch().unlisted().aliases(&["use_cpu"])
                .related(Excludes, "device"),
        }
    }
}

settings! {
    /// Where a job computes.
    struct EngineSettings {
        "Engine" {
            /// The engine that computes. The default is native on the CPU, tensorflow for a cluster or
            /// for replicas on the CPU, and elsewhere pjrt, unless only tensorflow has CUDA.
            engine: Engine => Key::one_of(Engine::ALL.iter().map(|&one| (one.name(), one))),
            /// The device to train on. The default is cpu.
            device: Device => Key::one_of(Device::ALL.iter().map(|&one| (one.name(), one))),
            /// The element type of matrix products. The default is f32, and bf16 is mixed precision.
            /// For bf16 the native engine needs a processor with AVX512-BF16; without it the default
            /// engine is tensorflow. int8 and auto are for inference only.
            precision: Precision => Key::one_of(Precision::ALL.iter().map(|&one| (one.name(), one))),
            /// The number of threads on the CPU. The default is one per core.
            threads: usize => positive(),
            /// A PJRT plugin's library, in place of the one that is found for the device.
            plugin: PathBuf => Key::path("PATH"),
            /// How a compiled engine computes attention. The default, auto, lets it choose. unfused is
            /// XLA's own products and softmax. flash is Diptych's own fused kernel and cudnn is cuDNN's,
            /// and both need the engine pjrt, a GPU and bf16. cuDNN's dropout masks are its own, and do not
            /// repeat after a resume.
            attention: AttentionKernel
                => Key::one_of(AttentionKernel::ALL.iter().map(|&one| (one.name(), one))),
            /// Takes the job's whole share of each GPU's memory at once, which avoids fragmentation. By
            /// default memory is taken as it is needed.
            preallocate: bool => Key::switch(),
        }
    }
}

settings! {
    /// A task's part in a job of several.
    struct MixSettings {
        "Tasks" {
            /// The task's steps in an epoch, divided by the batches in the reference task's data.
            ratio: f64 => Key::text("X"),
            /// Whether the task has no say in which model is the best.
            auxiliary: bool => Key::switch(),
            /// Whether the task's data measures an epoch.
            reference: bool => Key::switch(),
            /// The task's own batch size.
            batch_size: usize => Key::text("N"),
        }
    }
}

pub(super) fn positive() -> Key<usize> {
    Key::parsed(ValueKind::Text("N"), |text| text.parse().map(NonZeroUsize::get).map(Some))
}

pub(super) fn missing(key: &str) -> Error {
    refusal(format!("the job has no `{key}`"), "set it in the job file, or on the command line")
}

impl JobSettings {
    /// Puts a task's files within `data_dir`, and checks them against the `do_` flags.
    pub fn locate_files(&self, [train, dev, test]: [&mut Option<PathBuf>; 3]) -> Result<(), Error> {
        for (name, is_wanted, file) in [
            ("train", self.do_train, train),
            ("dev", self.do_eval, dev),
            ("test", self.do_test, test),
        ] {
            if is_wanted.is_some_and(|is_wanted| is_wanted != file.is_some()) {
                let remedy = format!("the {name} file is used exactly when --{name} names one");
                return Err(refusal(format!("a --do_ flag disagrees with --{name}"), remedy));
            }
            *file = file.take().map(|file| self.data_dir.clone().unwrap_or_default().join(file));
        }
        Ok(())
    }

    /// `options`, with what Hugging Face's flags say of them.
    pub fn adjust(&self, mut options: TrainingOptions) -> Result<TrainingOptions, Error> {
        if let Some(size) = self.per_device_train_batch_size {
            let devices = options.devices()?;
            let size = size.saturating_mul(devices.per_worker).saturating_mul(devices.workers);
            options = options.batch_size(size);
        }
        Ok(match (self.do_fgm, self.do_pgd) {
            (Some(true), _) => options.adversarial(Perturbation::Fgm),
            (_, Some(true)) => options.adversarial(Perturbation::Pgd),
            _ => options,
        })
    }
}

impl EngineSettings {
    pub fn applied_to(&self, engine: EncoderOptions) -> EncoderOptions {
        set!(engine, self: engine, device, precision, threads, plugin, attention, preallocate)
    }
}

impl MixSettings {
    pub fn mix(&self) -> Mix {
        set!(Mix::new(), self: ratio, auxiliary, reference, batch_size)
    }
}

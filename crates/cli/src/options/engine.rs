//! The flags that choose how an encoder runs.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::encoder::{AttentionKernel, Device, EncoderOptions, Engine, Precision};
use diptych::preprocessor::Preprocessor;

use super::{given, limit_tokenizer_threads, one_of, set};
use crate::failure::Usage;

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// The engine that runs the model [default: native on the CPU; elsewhere pjrt, or tensorflow if only it has CUDA]
    #[arg(long, value_parser = one_of(Engine::ALL.iter().map(|&engine| (engine.name(), engine))))]
    engine: Option<Engine>,
    /// The device that the model runs on
    #[arg(long, default_value = "cpu")]
    #[arg(value_parser = one_of(Device::ALL.iter().map(|&device| (device.name(), device))))]
    device: Device,
    /// The precision of matrix multiplications. `auto` takes the fastest on this processor that keeps the model's family accurate, and says which; it and int8 need the native engine
    #[arg(long, default_value = "f32")]
    #[arg(value_parser = one_of(Precision::ALL.iter().map(|&kind| (kind.name(), kind))))]
    precision: Precision,
    /// The number of CPU threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The PJRT plugin library to load [default: the installed plugin for the device]
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
    /// How a compiled engine computes attention. `auto` lets it choose, `unfused` is XLA's own products and softmax, `flash` is Diptych's own fused kernel, and `cudnn` is cuDNN's. The last two need the pjrt engine, a GPU and bf16
    #[arg(long, default_value = "auto")]
    #[arg(value_parser = one_of(AttentionKernel::ALL.iter().map(|&kernel| (kernel.name(), kernel))))]
    attention: AttentionKernel,
    /// Take the whole share of the GPU's memory at once, which avoids fragmentation [default: take it as it is needed]
    #[arg(long)]
    preallocate: bool,
}

/// The flags of a command that loads a model to run it.
#[derive(Args)]
pub struct InferenceArgs {
    #[command(flatten)]
    special_tokens: SpecialTokenArg,
    #[command(flatten)]
    engine: EngineArgs,
}

impl InferenceArgs {
    pub fn apply(&self, offline: bool) -> Result<EncoderOptions> {
        Ok(self
            .engine
            .apply(offline)?
            .split_special_tokens(self.special_tokens.split_special_tokens))
    }

    /// The flags that were given, and do nothing unless a model runs. One that names its default does not count.
    pub fn given_for_models(&self) -> impl Iterator<Item = &'static str> + use<> {
        let engine = &self.engine;
        let changed = [
            (engine.device != Device::Cpu, "device"),
            (engine.precision != Precision::F32, "precision"),
            (engine.attention != AttentionKernel::Auto, "attention"),
            (engine.preallocate, "preallocate"),
            (self.special_tokens.split_special_tokens, "split_special_tokens"),
        ];
        let changed = changed.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag));
        given!(engine: engine, plugin).chain(changed)
    }

    /// Whether the model will hold nothing but memory and threads, as it does on the native engine.
    pub fn needs_no_runtime(&self) -> bool {
        let EngineArgs { engine, device, plugin, .. } = &self.engine;
        matches!((engine, device, plugin), (None | Some(Engine::Native), Device::Cpu, None))
    }
}

#[derive(Args, Clone, Copy)]
pub struct SpecialTokenArg {
    /// Keep [SEP], <s> and other special tokens as text where a text spells them out [default: read them as the tokens, as transformers does]
    #[arg(long, help_heading = "Tokenizing")]
    #[allow(
        rustdoc::broken_intra_doc_links,
        rustdoc::invalid_html_tags,
        reason = "this is the flag's help"
    )]
    pub split_special_tokens: bool,
}

impl SpecialTokenArg {
    pub fn apply(self, preprocessor: Preprocessor) -> Preprocessor {
        if self.split_special_tokens { preprocessor.split_special_tokens() } else { preprocessor }
    }
}

impl EngineArgs {
    /// The options for an encoder, if an engine can do what they ask. It also limits the threads that tokenize.
    pub fn apply(&self, offline: bool) -> Result<EncoderOptions> {
        let mut options = EncoderOptions::new()
            .device(self.device)
            .precision(self.precision)
            .attention(self.attention)
            .preallocate(self.preallocate)
            .offline(offline)
            .install_runtime(true);
        options = set(options, self.engine, EncoderOptions::engine);
        options = set(options, self.plugin.as_ref(), EncoderOptions::plugin);
        options = set(options, self.threads.map(usize::from), EncoderOptions::threads);
        options.check().map_err(Usage::of)?;
        limit_tokenizer_threads(self.threads)?;
        Ok(options)
    }
}

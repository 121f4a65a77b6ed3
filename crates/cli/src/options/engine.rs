//! The flags that choose how an encoder runs.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::encoder::{Device, EncoderOptions, Engine, Precision};

use super::{limit_tokenizer_threads, one_of, set};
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
    /// The precision of matrix multiplications
    #[arg(long, default_value = "f32")]
    #[arg(value_parser = one_of(Precision::ALL.iter().map(|&kind| (kind.name(), kind))))]
    precision: Precision,
    /// The number of CPU threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The PJRT plugin library to load [default: the installed plugin for the device]
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
}

impl EngineArgs {
    /// The options for an encoder, if an engine can do what they ask. It also limits the threads that tokenize.
    pub fn apply(&self, offline: bool) -> Result<EncoderOptions> {
        let mut options = EncoderOptions::new()
            .device(self.device)
            .precision(self.precision)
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

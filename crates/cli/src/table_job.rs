//! The arguments of a command that packs texts and writes arrays with a row for each.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::options::MODEL_HELP;
use crate::output::{Format, refuse_to_replace};
use crate::packing::PackingArgs;
use crate::records::TextArgs;

#[derive(Args)]
pub struct TableJob {
    #[arg(long, value_name = "HANDLE", help = MODEL_HELP)]
    pub model: PathBuf,
    #[command(flatten)]
    pub texts: TextArgs,
    #[command(flatten)]
    pub packing: PackingArgs,
    /// A .jsonl, .npz or .safetensors file, or .npy for one array [default: JSON lines on standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl TableJob {
    /// The output's format, if that can hold `arrays` arrays and the file would replace no input.
    pub fn checked_format(&self, arrays: usize) -> Result<Format> {
        let format = Format::of(self.out.as_deref(), arrays)?;
        refuse_to_replace(
            self.out.as_deref(),
            self.texts.input().into_iter().chain([&*self.model]),
        )?;
        Ok(format)
    }
}

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use diptych::export::{Exporter, Format};
use diptych::hub::Hub;

use crate::failure::Usage;
use crate::options::{MODEL_HELP, set};

#[derive(Args)]
pub struct Export {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// The format to export to
    #[arg(long)]
    format: Target,
    /// The folder to write; it must not exist, or be empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write a single SavedModel that takes strings and gives embeddings and logits
    #[arg(long)]
    end_to_end: bool,
    /// Export this head; repeat it for several [default: every head; for hf, the model's only head, not counting a masked LM head beside it]
    #[arg(long, value_name = "NAME")]
    head: Vec<String>,
    /// Export the encoder without its heads
    #[arg(long, conflicts_with = "head")]
    no_head: bool,
    /// The sequence length that the export pads and truncates texts to [default: a classifier's training length, or the model's own]
    #[arg(long, value_name = "TOKENS")]
    seq_length: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// TensorFlow SavedModels, in encoder/ and preprocessor/
    SavedModel,
    /// A Hugging Face transformers checkpoint, with its tokenizer and one head
    Hf,
    /// A PEFT adapter, of a model that was trained with --lora-rank
    Peft,
}

impl Export {
    pub fn run(self, hub: Hub) -> Result<()> {
        let format = match (self.format, self.end_to_end) {
            (Target::SavedModel, false) => Format::SavedModel,
            (Target::SavedModel, true) => Format::EndToEndSavedModel,
            (Target::Hf, false) => Format::HuggingFace,
            (Target::Peft, false) => Format::Peft,
            (Target::Hf | Target::Peft, true) => {
                let remedy = "leave it out, or use --format saved-model";
                bail!(Usage(format!("--end-to-end is not for transformers\nhelp: {remedy}")));
            }
        };
        let mut exporter = Exporter::new(format).with_hub(hub);
        if self.no_head || !self.head.is_empty() {
            exporter = exporter.heads(self.head);
        }
        set(exporter, self.seq_length, Exporter::seq_length).export(&self.handle, &self.out)?;
        log::info!("saved the export in {}", self.out.display());
        Ok(())
    }
}

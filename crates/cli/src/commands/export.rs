use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::export::{Exporter, Format};
use diptych::hub::Hub;

use crate::failure::Usage;
use crate::options::MODEL_HELP;

#[derive(Args)]
pub struct Export {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// What the export is for
    #[arg(long)]
    format: Target,
    /// The folder to make; it must be absent or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write one SavedModel from strings to embeddings and logits
    #[arg(long)]
    end_to_end: bool,
    /// Export this head; repeat it for more [default: all, but for hf the only one beside a masked LM]
    #[arg(long, value_name = "NAME")]
    head: Vec<String>,
    /// Export the encoder without its heads
    #[arg(long, conflicts_with = "head")]
    no_head: bool,
    /// The length of the rows that the export makes of strings [default: a classifier's training length, or the model's own]
    #[arg(long, value_name = "TOKENS")]
    seq_length: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// TensorFlow: SavedModels in encoder/ and preprocessor/
    SavedModel,
    /// transformers: a checkpoint with its tokenizer and one head
    Hf,
}

impl Export {
    pub fn run(self, hub: Hub) -> Result<()> {
        let format = match (self.format, self.end_to_end) {
            (Target::SavedModel, false) => Format::SavedModel,
            (Target::SavedModel, true) => Format::EndToEndSavedModel,
            (Target::Hf, false) => Format::HuggingFace,
            (Target::Hf, true) => {
                return Err(Usage("--end-to-end is not for transformers\nhelp: leave it out, or use --format saved-model".into()).into());
            }
        };
        let mut exporter = Exporter::new(format).with_hub(hub);
        if self.no_head || !self.head.is_empty() {
            exporter = exporter.heads(self.head);
        }
        if let Some(tokens) = self.seq_length {
            exporter = exporter.seq_length(tokens);
        }
        exporter.export(&self.handle, &self.out)?;
        log::info!("saved the export in {}", self.out.display());
        Ok(())
    }
}

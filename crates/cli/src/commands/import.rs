use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::hub::{Hub, ImportOptions};

use crate::options::MODEL_HELP;

#[derive(Args)]
pub struct Import {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// Where to take the preprocessor from: that of a TF Hub pair, or another model's
    #[arg(long, value_name = "HANDLE")]
    preprocessor: Option<PathBuf>,
    /// The model's casing, if its files do not say, as Google's original checkpoints do not
    #[arg(long)]
    casing: Option<Casing>,
    /// The folder to make; it must be absent or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Casing {
    /// Text stays as it is
    Cased,
    /// Text is lower-cased, and loses its accents
    Uncased,
}

impl Import {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let mut options = ImportOptions::new();
        if let Some(handle) = self.preprocessor {
            options = options.preprocessor(handle);
        }
        if let Some(casing) = self.casing {
            options = options.lower_case(casing == Casing::Uncased);
        }
        hub.import_with(&self.handle, &options, &self.out)?;
        log::info!("saved the model in {}", self.out.display());
        Ok(())
    }
}

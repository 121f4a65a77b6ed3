use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use diptych::hub::{Hub, ImportOptions};

use crate::options::{MODEL_HELP, set};

#[derive(Args)]
pub struct Import {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// The model to take the preprocessor from, such as the preprocessing model that goes with a TF Hub encoder
    #[arg(long, value_name = "HANDLE")]
    preprocessor: Option<PathBuf>,
    /// Whether the model is cased or uncased, whatever do_lower_case says in its files. Google's original checkpoints need this, since their files do not say
    #[arg(long)]
    casing: Option<Casing>,
    /// For a PEFT adapter, the model that it was trained on [default: the one that its adapter_config.json names]
    #[arg(long, value_name = "HANDLE")]
    base: Option<PathBuf>,
    /// The folder to write; it must not exist, or be empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Casing {
    /// Keep the case and accents of texts
    Cased,
    /// Lower-case texts and strip their accents
    Uncased,
}

impl Import {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let options = set(ImportOptions::new(), self.preprocessor, ImportOptions::preprocessor);
        let options = set(options, self.base, ImportOptions::base);
        let lower_case = self.casing.map(|casing| casing == Casing::Uncased);
        let options = set(options, lower_case, ImportOptions::lower_case);
        hub.import_with(&self.handle, &options, &self.out)?;
        log::info!("saved the model in {}", self.out.display());
        Ok(())
    }
}

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;

use crate::output::Output;

#[derive(Args)]
pub struct Pack {
    /// A model's folder: Diptych's, a SavedModel, or a checkpoint
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The .tar.gz file to make. Its SHA-256 is printed, for a URL that ends in #sha256=DIGEST
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Pack {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let digest = hub.pack(&self.folder, &self.out)?;
        log::info!("saved the archive as {}", self.out.display());
        Output::Stdout.line(&digest)
    }
}

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;

use crate::stdout;

#[derive(Args)]
pub struct Pack {
    /// The folder to pack: a model in Diptych's format, a SavedModel or a checkpoint
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The .tar.gz file to write. Its SHA-256 digest is printed, so that a URL can pin it with #sha256=DIGEST
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Pack {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let digest = hub.pack(&self.folder, &self.out)?;
        log::info!("saved the archive as {}", self.out.display());
        stdout::line(&digest)
    }
}

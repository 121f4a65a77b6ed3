use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use diptych::hub::Hub;

use crate::options::MODEL_HELP;

#[derive(Args)]
pub struct Import {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// Where to take the preprocessor from, if the model has none
    #[arg(long, value_name = "HANDLE")]
    preprocessor: Option<PathBuf>,
    /// The folder to make; it must be absent or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Import {
    pub fn run(self, hub: &Hub) -> Result<()> {
        hub.import(&self.handle, self.preprocessor.as_deref(), &self.out)?;
        log::info!("saved the model in {}", self.out.display());
        Ok(())
    }
}

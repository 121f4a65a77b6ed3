use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use diptych::hub::{CachedModel, Hub, cache_root};
use indicatif::HumanBytes;

use crate::output::Output;

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show the size and handle of each cached model, and of the examples that training keeps
    List {
        /// Print a JSON line for each, which also has its folder
        #[arg(long)]
        json: bool,
    },
    /// Remove models from the cache, so that their next use fetches or converts them again
    Remove {
        /// The models as `cache list` names them, or training-examples
        #[arg(value_name = "HANDLE", required = true)]
        handles: Vec<PathBuf>,
    },
}

impl CacheCommand {
    pub fn run(self, hub: &Hub) -> Result<()> {
        match self {
            Self::List { json: true } => Output::Stdout.json_lines(entries(hub)?),
            Self::List { json: false } => {
                let models = entries(hub)?;
                for model in &models {
                    Output::Stdout.line(&format!(
                        "{:>11}  {}",
                        HumanBytes(model.size).to_string(),
                        model.handle
                    ))?;
                }
                let total = HumanBytes(models.iter().map(|model| model.size).sum());
                log::info!("{total} in {}", cache_root().display());
                Ok(())
            }
            Self::Remove { handles } => handles.iter().try_for_each(|handle| {
                let removed = hub.remove_cached(handle)?;
                log::info!("removed {} ({})", removed.handle, HumanBytes(removed.size));
                Ok(())
            }),
        }
    }
}

fn entries(hub: &Hub) -> Result<Vec<CachedModel>> {
    Ok(hub.cached_models()?.into_iter().chain(hub.cached_examples()).collect())
}

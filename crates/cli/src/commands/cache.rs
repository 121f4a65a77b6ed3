use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use diptych::hub::{Hub, cache_root};
use indicatif::HumanBytes;

use crate::output::Output;

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show each cached model's size and handle
    List {
        /// Print a JSON line for each, which also has its folder
        #[arg(long)]
        json: bool,
    },
    /// Remove models from the cache, so that their next use fetches or converts them again
    Remove {
        /// The models, as `cache list` names them
        #[arg(value_name = "HANDLE", required = true)]
        handles: Vec<PathBuf>,
    },
}

impl CacheCommand {
    pub fn run(self, hub: &Hub) -> Result<()> {
        match self {
            Self::List { json: true } => Output::Stdout.json_lines(hub.cached_models()?),
            Self::List { json: false } => {
                let models = hub.cached_models()?;
                for model in &models {
                    Output::Stdout.line(&format!(
                        "{:>11}  {}",
                        HumanBytes(model.size).to_string(),
                        model.handle
                    ))?;
                }
                let total = HumanBytes(models.iter().map(|model| model.size).sum());
                log::info!("{total} of models in {}", cache_root().display());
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

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use diptych::hub::Hub;

use crate::options::MODEL_HELP;
use crate::stdout;

#[derive(Args)]
pub struct Inspect {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let inspection = hub.inspect(&self.handle)?;
        let printed = match self.json {
            true => stdout::json_lines([&inspection]),
            false => stdout::line(&inspection.to_string()),
        };
        // Damage fails the job even if nobody reads the report to its end.
        if let Some(problem) = inspection.problems().next() {
            bail!("{problem}");
        }
        printed
    }
}

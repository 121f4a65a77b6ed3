use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use diptych::hub::{Runtime, RuntimeStatus};

use crate::failure::Usage;
use crate::output::Output;

#[derive(Subcommand)]
pub enum RuntimeCommand {
    /// Fetch a pinned runtime with pip, or unpack one from a wheel, and print its library's path
    Install {
        /// The runtime
        #[arg(default_value = "tensorflow", value_parser = runtime_parser())]
        runtime: Runtime,
        /// A wheel that is already here; this needs neither pip nor a network
        #[arg(long, value_name = "WHEEL")]
        from: Option<PathBuf>,
    },
    /// Show where each runtime is, and check the installed ones. It fails if one is damaged
    Status,
}

impl RuntimeCommand {
    pub fn run(self, offline: bool) -> Result<()> {
        let library = match self {
            Self::Status => return status(),
            Self::Install { runtime, from: Some(wheel) } => runtime.install_from(wheel)?,
            Self::Install { .. } if offline => {
                return Err(Usage(
                    "--offline forbids fetching a runtime\nhelp: name a wheel with --from".into(),
                )
                .into());
            }
            Self::Install { runtime, from: None } => runtime.install()?,
        };
        Output::Stdout.line(&library.to_string_lossy())
    }
}

fn status() -> Result<()> {
    let mut first_fault = None;
    for runtime in Runtime::ALL {
        let status = runtime.status();
        Output::Stdout.line(&format!(
            "{:12}{}",
            runtime.name(),
            status.to_string().replace('\n', "\n            ")
        ))?;
        if let RuntimeStatus::Unusable(fault) = status {
            first_fault.get_or_insert(fault);
        }
    }
    first_fault.map_or(Ok(()), |fault| Err(fault.into()))
}

fn runtime_parser() -> impl TypedValueParser<Value = Runtime> {
    let named = |name: String| {
        Runtime::ALL.iter().copied().find(|runtime| runtime.name() == name).ok_or("unknown")
    };
    PossibleValuesParser::new(Runtime::ALL.iter().map(|runtime| runtime.name())).try_map(named)
}

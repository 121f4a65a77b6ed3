//! The `diptych` command: it parses, calls the library and reports.

mod commands;
mod examples;
mod excerpt;
mod failure;
mod notices;
mod options;
mod signals;
mod stdout;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use commands::Command;

/// Load, run and fine-tune BERT-family text models.
///
/// Results go to standard output; progress and notices go to standard error.
#[derive(Parser)]
#[command(name = "diptych", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Download nothing: use only the models and runtimes that are already on this machine
    #[arg(long, global = true)]
    offline: bool,
    /// Hide notices and progress bars; warnings are still shown
    #[arg(long, global = true)]
    quiet: bool,
}

fn program() -> clap::Command {
    examples::attach(Cli::command())
}

fn main() -> ExitCode {
    let cli = match program().try_get_matches().and_then(|found| Cli::from_arg_matches(&found)) {
        Ok(cli) => cli,
        Err(error) => return failure::report_parse_error(&error),
    };
    notices::init(cli.quiet);
    failure::hide_expected_panics();
    match cli.command.run(cli.offline, program) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => failure::report(&error),
    }
}

//! The `diptych` command: it parses, calls the library and reports.

mod commands;
mod examples;
mod excerpt;
mod failure;
mod notices;
mod options;
mod server_log;
mod signals;
mod stdout;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use diptych::encoder::QuickExit;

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
    /// Also show each phase of the work with its time, such as compiling or loading a program
    #[arg(long, global = true, conflicts_with = "quiet")]
    verbose: bool,
}

fn program() -> clap::Command {
    examples::attach(Cli::command())
}

fn main() -> ExitCode {
    let cli = match program().try_get_matches().and_then(|found| Cli::from_arg_matches(&found)) {
        Ok(cli) => cli,
        Err(error) => return failure::report_parse_error(&error),
    };
    notices::init(cli.quiet, cli.verbose);
    failure::hide_expected_panics();
    let quick_exit = QuickExit::promise();
    let code = match cli.command.run(cli.offline, program) {
        Ok(()) => 0,
        Err(error) => failure::report(&error),
    };
    server_log::flush();
    if quick_exit.is_needed() {
        let _ = std::io::stdout().flush();
        diptych::output::discard_unfinished(|| signal_hook::low_level::exit(code.into()));
    }
    code.into()
}

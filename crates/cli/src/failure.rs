//! How a failure becomes a message and an exit code.

use std::process::ExitCode;

use diptych::output::{self, StreamError};
use diptych::{qa, search, tasks};

use crate::notices;

const WRONG_USAGE: u8 = 2;

/// Arguments that parse, but make no sense together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

impl Usage {
    /// For `map_err`: a library's refusal of settings that came from the arguments.
    pub fn of(error: impl std::error::Error) -> Self {
        Self(error.to_string())
    }
}

/// A job that saved its state and ended, because of a signal.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Interrupted {
    pub message: String,
    pub signal: u8,
}

/// The library turns a Parquet decoder's panic into an error, so the panic's own message would be noise.
pub fn hide_expected_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !diptych::data::is_panic_expected() {
            usual(panic);
        }
    }));
}

/// Prints the failure, and gives the exit code.
pub fn report(error: &anyhow::Error) -> u8 {
    // The reader of our output has gone, as `head` does once it has enough. That is no failure.
    if is_closed_pipe(error) {
        return 0;
    }
    if let Some(Interrupted { message, signal }) = error.downcast_ref() {
        notices::print(message);
        // This is a shell's exit code for a death by that signal, so `train && predict` goes no further.
        return 128 + signal;
    }
    // The libraries' messages already hold their causes, ahead of the remedy.
    notices::print(&format!("error: {error}"));
    let is_bad_setting = matches!(error.downcast_ref(), Some(search::Error::InvalidSetting { .. }));
    if error.is::<Usage>() || is_bad_setting { WRONG_USAGE } else { 1 }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(output::Error::ClosedPipe))
        || matches!(
            error.downcast_ref(),
            Some(
                tasks::Error::Stream(StreamError::ClosedPipe)
                    | tasks::Error::Answering(qa::Error::Stream(StreamError::ClosedPipe))
            )
        )
        || matches!(
            error.downcast_ref(),
            Some(
                search::Error::Stream(StreamError::ClosedPipe)
                    | search::Error::Answering(qa::Error::Stream(StreamError::ClosedPipe))
            )
        )
}

/// Prints a mistake in the arguments. It also prints the help and the version, which clap treats as errors.
pub fn report_parse_error(error: &clap::Error) -> ExitCode {
    // clap quotes arguments unescaped, between its own colour codes, so one with control characters loses the colours.
    let has_controls =
        std::env::args_os().any(|argument| argument.to_string_lossy().contains(char::is_control));
    if error.use_stderr() && has_controls {
        notices::print(error.to_string().trim_end());
    } else {
        let _ = error.print();
    }
    if error.use_stderr() { WRONG_USAGE.into() } else { ExitCode::SUCCESS }
}

//! How a failure becomes a message and an exit code.

use std::process::ExitCode;

use crate::notices;

const WRONG_USAGE: u8 = 2;

/// Arguments that parse, but make no sense together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// The reader of our output has gone, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

/// A job that saved its state and ended, because of a signal.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Interrupted {
    pub message: String,
    pub signal: u8,
}

/// The library turns some panics of a file's decoder into errors, which then say all there is to say.
pub fn hide_expected_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !diptych::data::is_panic_expected() {
            usual(panic);
        }
    }));
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    if let Some(Interrupted { message, signal }) = error.downcast_ref() {
        notices::print(message);
        // As a shell reports a death by that signal, so that `train && predict` goes no further.
        return (128 + signal).into();
    }
    // The libraries' messages already hold their causes, ahead of the remedy.
    notices::print(&format!("error: {error}"));
    if error.is::<Usage>() { WRONG_USAGE.into() } else { ExitCode::FAILURE }
}

/// Also prints the help and the version, which clap treats as errors.
pub fn report_parse_error(error: &clap::Error) -> ExitCode {
    // clap quotes arguments as they are, between its own colour codes.
    let has_controls =
        std::env::args_os().any(|argument| argument.to_string_lossy().contains(char::is_control));
    if error.use_stderr() && has_controls {
        notices::print(error.to_string().trim_end());
    } else {
        let _ = error.print();
    }
    if error.use_stderr() { WRONG_USAGE.into() } else { ExitCode::SUCCESS }
}

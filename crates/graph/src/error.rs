//! The failures of the engines that run programs.

use std::fmt;
use std::panic::AssertUnwindSafe;

use diptych_error::ErrorKind;

/// Why a model could not be loaded on an executor, or run there.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A weight could not be read.
    #[error(transparent)]
    Weights(#[from] diptych_artifact::Error),
    /// The engine failed.
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// The underlying error of an [`EngineError`]. A string converts into one too.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An engine could not do what it was asked.
#[derive(Debug)]
pub struct EngineError {
    engine: &'static str,
    kind: ErrorKind,
    action: String,
    /// It is only ever read, so a panic cannot leave it half changed.
    cause: AssertUnwindSafe<Cause>,
    help: Option<String>,
}

diptych_error::impl_reason_and_remedy!(EngineError);

impl EngineError {
    /// `engine` could not do `action`, such as "compile a program", because of `cause`.
    pub fn new(engine: &'static str, action: impl Into<String>, cause: impl Into<Cause>) -> Self {
        let (action, cause) = (action.into(), AssertUnwindSafe(cause.into()));
        Self { engine, kind: ErrorKind::Engine, action, cause, help: None }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Gives the failure another class than [`ErrorKind::Engine`].
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Adds the remedy.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Adds the remedy for a device that ran out of memory.
    #[must_use]
    pub fn with_memory_help(self) -> Self {
        self.with_help(
            "use a smaller batch, shorter sequences, bf16 precision or --recompute (`recompute` in Rust)",
        )
    }
}

impl fmt::Display for EngineError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, action, cause, help, .. } = self;
        write!(formatter, "the {engine} engine could not {action}: {}", cause.0)?;
        help.iter().try_for_each(|help| write!(formatter, "\nhelp: {help}"))
    }
}

impl std::error::Error for EngineError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref())
    }
}

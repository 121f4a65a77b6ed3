//! What all of Diptych's errors have in common: a kind, a reason and a remedy.
//!
//! An error's message is its reason, followed by a line that starts with `help: ` for each remedy.

use std::fmt::Display;

/// The class of a failure. It is the same whichever module reports the failure, and however it wraps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The handle names no model, or offline mode forbids downloading it.
    MissingModel,
    /// The model is sound but does not suit the job: it lacks the head, or is of an unsupported family.
    WrongModel,
    /// A file of a model or a checkpoint is missing, corrupt, or contradicts another.
    DamagedModel,
    /// A text, a record, a tensor or a data file cannot be used.
    BadInput,
    /// A setting is out of range, or conflicts with another setting.
    BadSetting,
    /// An engine's library, device or Cargo feature is missing.
    MissingRuntime,
    /// An engine failed while it compiled or ran.
    Engine,
    /// The operating system refused to read or write a file.
    Io,
    /// A download failed.
    Network,
    /// Training reached a loss or a gradient that is not finite.
    Diverged,
    /// The job was asked to stop.
    Stopped,
    /// Code of the caller's own failed, such as a custom task.
    Other,
}

const HELP: &str = "\nhelp: ";

/// What went wrong: the message of `error` without its remedies.
pub fn reason(error: &(impl Display + ?Sized)) -> String {
    let mut message = error.to_string();
    message.truncate(message.find(HELP).unwrap_or(message.len()));
    message
}

/// What to do about `error`, with a line for each remedy.
pub fn remedy(error: &(impl Display + ?Sized)) -> Option<String> {
    error.to_string().split_once(HELP).map(|(_, remedies)| remedies.replace(HELP, "\n"))
}

/// Gives an error type the methods `reason` and `remedy`. They are inherent, so callers import no trait.
#[macro_export]
macro_rules! impl_reason_and_remedy {
    ($error:ty) => {
        impl $error {
            /// What went wrong, and where: the message without its remedy.
            pub fn reason(&self) -> String {
                $crate::reason(self)
            }

            /// What to do about it, with a line for each remedy.
            pub fn remedy(&self) -> Option<String> {
                $crate::remedy(self)
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::{reason, remedy};

    #[test]
    fn a_message_parts_into_its_reason_and_its_remedies() {
        let message = "a.csv, line 2: no text\nhelp: add one\nhelp: or skip it";
        assert_eq!(reason(message), "a.csv, line 2: no text");
        assert_eq!(remedy(message).as_deref(), Some("add one\nor skip it"));
        assert_eq!((reason("closed").as_str(), remedy("closed")), ("closed", None));
    }
}

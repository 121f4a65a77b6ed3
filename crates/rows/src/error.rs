//! Failures as plain data. They have no messages, because each crate above converts them to its own public error.

use std::ops::Range;

use diptych_data::Place;

/// Why a label cannot be used.
#[derive(Debug)]
#[allow(missing_docs, reason = "the fields are those of the public errors")]
pub enum LabelError {
    /// The user listed fewer than two names, an empty one, or one twice.
    InvalidNames { names: Vec<String> },
    /// A record's label is not one of the known names.
    Unknown { place: Place, label: String, known: String },
    /// A record has no label, or its score is not a number.
    InvalidRecord { place: Place, problem: String, remedy: &'static str },
}

/// Why a context cannot be cut into windows.
#[derive(Debug)]
#[allow(missing_docs, reason = "`diptych_qa::Error` has a variant of each name, with its message")]
pub enum WindowError {
    Preprocessor(diptych_preprocessor::Error),
    InQuestion { id: String, cause: Box<WindowError> },
    ZeroOption { option: &'static str },
    WindowTooLong { max_seq_length: usize, limit: usize },
    NoRoom { max_seq_length: usize, question: usize, special: usize },
    StepTooLarge { step: usize, room: usize },
    OverlapTooLarge { overlap: usize, room: usize },
    InvalidOffsets { token: usize, bytes: Range<usize> },
}

impl From<diptych_preprocessor::Error> for WindowError {
    fn from(error: diptych_preprocessor::Error) -> Self {
        Self::Preprocessor(error)
    }
}

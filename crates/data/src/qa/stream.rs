//! Questions one at a time.

use super::QaExample;
use super::reader::{Gaps, QuestionFile, Reader};
use crate::error::Result;
use crate::input::Input;
use crate::skipped::Skipped;

/// A file's questions, which end after the first error. Only a line, a row or a JSON document is held at a time, and
/// so ids are not checked for repeats.
pub struct QaExamples {
    /// `None` at the end.
    file: Option<QuestionFile>,
    reader: Reader,
    pending: std::vec::IntoIter<QaExample>,
    skipped: Skipped,
    kept: usize,
}

impl QaExamples {
    /// Opens a file in any layout.
    pub fn open(input: Input) -> Result<Self> {
        let skipped = input.skipped();
        let (file, reader) =
            (QuestionFile::open(input)?, Reader::new(skipped.clone(), Gaps::Invalid));
        Ok(Self { file: Some(file), reader, pending: Vec::new().into_iter(), skipped, kept: 0 })
    }

    fn read(&mut self) -> Result<Option<QaExample>> {
        while self.pending.len() == 0
            && let Some(mut file) = self.file.take()
        {
            if file.read(&mut self.reader)? {
                (self.file, self.pending) = (Some(file), self.reader.take().into_iter());
                self.kept += self.pending.len();
            } else {
                self.skipped.conclude(self.kept)?;
            }
        }
        Ok(self.pending.next())
    }
}

impl Iterator for QaExamples {
    type Item = Result<QaExample>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

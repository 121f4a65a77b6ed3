//! Finds the line of a field, for messages.

use std::cell::Cell;

use crate::error::Place;

/// A piece of a file, and the line that it starts on.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) file: &'a str,
    pub(super) text: &'a str,
    pub(super) first_line: usize,
    /// The offset that was last asked about and the line ends before it, so that all the places in a
    /// document cost one pass.
    pub(super) cursor: Option<&'a Cell<(usize, usize)>>,
}

impl<'a> Origin<'a> {
    /// A row of a table.
    pub(super) fn row(file: &'a str, line: usize) -> Self {
        Self { file, text: "", first_line: line, cursor: None }
    }

    /// The line of `part`, which need not lie in the text.
    pub(super) fn line(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        let Some(cursor) = self.cursor.filter(|_| offset <= self.text.len()) else {
            return self.first_line;
        };
        let (last, ends) = cursor.get();
        let between = &self.text.as_bytes()[last.min(offset)..last.max(offset)];
        let passed = memchr::memchr_iter(b'\n', between).count();
        cursor.set((offset, if offset < last { ends - passed } else { ends + passed }));
        self.first_line + cursor.get().1
    }

    pub(super) fn place(&self, part: &str, record: &str) -> Place {
        let record = (!record.is_empty()).then(|| record.to_owned());
        Place { record, ..Place::line(self.file, self.line(part)) }
    }
}

//! The questions of a file, all at once or as a stream.

use std::collections::{HashSet, VecDeque};

use super::example::QaExample;
use super::file::QuestionFile;
use super::layouts::{MissingFields, QaLayout, QuestionReader};
use crate::error::{Place, Problem, Result};
use crate::input::Input;
use crate::readers::columns::Columns;
use crate::skipped::Skipped;

/// The questions of one file as they are, before any check. Ids may repeat, and a question or a
/// context that is missing is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaRecords {
    name: String,
    examples: Vec<QaExample>,
    skipped: usize,
}

impl QaRecords {
    /// Reads a file in any [`QaLayout`].
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        Self::read_with(input, &Columns::new())
    }

    /// Reads a file whose question, context, answer or id is in a column that `columns` chooses.
    pub fn read_with(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let examples = QuestionReader::read_all(input, columns, MissingFields::Empty)?.examples;
        skipped.conclude(examples.len())?;
        check_not_empty(&name, &examples)?;
        Ok(Self { name, examples, skipped: skipped.count() })
    }

    /// Takes examples that a program made, as a file called `name`.
    pub fn new(name: impl Into<String>, examples: Vec<QaExample>) -> Self {
        Self { name: name.into(), examples, skipped: 0 }
    }

    /// How many of the file's records were skipped as invalid.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The questions.
    pub fn examples(&self) -> &[QaExample] {
        &self.examples
    }
}

/// The questions of one file, in its order. There is at least one, and ids are unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QaDataset {
    name: String,
    layout: QaLayout,
    examples: Vec<QaExample>,
}

impl QaDataset {
    /// Reads a file in any [`QaLayout`], which is told from its content.
    pub fn read(input: impl Into<Input>) -> Result<Self> {
        Self::read_with(input, &Columns::new())
    }

    /// Reads a file whose question, context, answer or id is in a column that `columns` chooses.
    pub fn read_with(input: impl Into<Input>, columns: &Columns) -> Result<Self> {
        let input = input.into();
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let reader = QuestionReader::read_all(input, columns, MissingFields::Invalid)?;
        let (layout, mut examples, lines) = (reader.layout(), reader.examples, reader.lines);
        make_unique(&name, &mut examples, &lines, &skipped)?;
        skipped.conclude(examples.len())?;
        check_not_empty(&name, &examples)?;
        Ok(Self { name, layout, examples })
    }

    /// Takes examples that a program made, as a flat file called `name`.
    pub fn new(name: impl Into<String>, mut examples: Vec<QaExample>) -> Result<Self> {
        let name = name.into();
        check_not_empty(&name, &examples)?;
        make_unique(&name, &mut examples, &[], &Skipped::new(&name))?;
        Ok(Self { name, layout: QaLayout::Flat, examples })
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the file arranged its questions.
    pub fn layout(&self) -> QaLayout {
        self.layout
    }

    /// The questions.
    pub fn examples(&self) -> &[QaExample] {
        &self.examples
    }

    /// The questions that are `chosen`, as a file of the same layout called `name`. At least one must be.
    #[doc(hidden)]
    pub fn part(&self, name: String, chosen: impl IntoIterator<Item = bool>) -> Self {
        let examples = self.examples.iter().zip(chosen).filter(|&(_, is_chosen)| is_chosen);
        Self { name, layout: self.layout, examples: examples.map(|(it, _)| it.clone()).collect() }
    }

    /// Whether every question is labelled, so that predictions can be scored.
    pub fn is_labelled(&self) -> bool {
        self.examples.iter().all(QaExample::is_labelled)
    }

    /// Whether any question is labelled as having no answer.
    pub fn has_unanswerable(&self) -> bool {
        self.examples.iter().any(QaExample::is_unanswerable)
    }
}

/// A stream of a file's questions, which ends after its first error. It holds one line, row, item of a
/// list or JSON document at a time, and checks ids for repeats only if it is asked to.
pub struct QaExamples {
    reader: QuestionReader,
    /// It is dropped at the end, or after an error.
    file: Option<QuestionFile>,
    queue: VecDeque<QaExample>,
    name: String,
    skipped: Skipped,
    kept: usize,
    /// The ids so far, if they must be unique.
    ids: Option<HashSet<String>>,
    refuses_none: bool,
}

impl QaExamples {
    /// Opens a file in any layout.
    pub fn open(input: Input) -> Result<Self> {
        Self::open_with(input, &Columns::new())
    }

    /// Opens a file whose question, context, answer or id is in a column that `columns` chooses.
    pub fn open_with(input: Input, columns: &Columns) -> Result<Self> {
        Self::new(input, columns, MissingFields::Invalid, QuestionFile::open)
    }

    /// Opens a file for its questions and any answers. Contexts are not read, and need not be there. The file may
    /// also have a question on each line, or in a field called `query` or `text`.
    pub fn open_questions(input: Input, columns: &Columns) -> Result<Self> {
        Self::new(
            input,
            columns,
            MissingFields::ContextIgnored,
            QuestionFile::open_without_contexts,
        )
    }

    fn new(
        input: Input,
        columns: &Columns,
        missing: MissingFields,
        open: fn(Input, &Columns) -> Result<QuestionFile>,
    ) -> Result<Self> {
        let reader = QuestionReader::new(&input, columns, missing);
        let (name, skipped) = (input.name().to_owned(), input.skipped());
        let file = Some(open(input, columns)?);
        Ok(Self {
            reader,
            file,
            queue: VecDeque::new(),
            name,
            skipped,
            kept: 0,
            ids: None,
            refuses_none: false,
        })
    }

    /// Refuses or skips a question whose id an earlier one had. The ids are then held in memory.
    #[must_use]
    pub fn with_unique_ids(self) -> Self {
        Self { ids: Some(HashSet::new()), ..self }
    }

    /// Refuses or skips a question of more than so many `bytes`.
    #[must_use]
    pub fn with_question_limit(mut self, bytes: usize) -> Self {
        self.reader.question_limit = bytes;
        self
    }

    /// Makes a file with no question an error.
    #[must_use]
    pub fn refusing_none(self) -> Self {
        Self { refuses_none: true, ..self }
    }

    /// How the file arranges its questions, as far as those that were read show.
    pub fn layout(&self) -> QaLayout {
        self.reader.layout()
    }

    fn refill(&mut self) -> Result<()> {
        while self.queue.is_empty()
            && let Some(mut file) = self.file.take()
        {
            if !self.reader.read(&mut file)? {
                self.skipped.conclude(self.kept)?;
                return if self.refuses_none && self.kept == 0 {
                    check_not_empty(&self.name, &[])
                } else {
                    Ok(())
                };
            }
            let lines = std::mem::take(&mut self.reader.lines);
            for (example, line) in self.reader.take().into_iter().zip(lines) {
                if self.ids.as_mut().is_none_or(|ids| ids.insert(example.id().to_owned())) {
                    self.kept += 1;
                    self.queue.push_back(example);
                    continue;
                }
                let problem = Problem::RepeatedId { id: example.id().to_owned(), repeats: 1 };
                let error = Place::line(&self.name, line).error(problem).in_record();
                self.skipped
                    .skip_if_allowed::<()>(Err(error))
                    .inspect_err(|_| self.queue.clear())?;
                self.reader.taken -= 1;
            }
            self.file = Some(file);
        }
        Ok(())
    }
}

impl Iterator for QaExamples {
    type Item = Result<QaExample>;

    fn next(&mut self) -> Option<Self::Item> {
        self.refill().map(|()| self.queue.pop_front()).transpose()
    }
}

fn check_not_empty(file: &str, examples: &[QaExample]) -> Result<()> {
    if examples.is_empty() {
        return Err(Place::file(file).error(Problem::Empty { wanted: "questions" }));
    }
    Ok(())
}

/// The indices of the `ids` that occurred before. Results that go by id would merge their questions.
pub(super) fn find_repeats<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let mut seen = HashSet::new();
    ids.enumerate().filter(|&(_, id)| !seen.insert(id)).map(|(index, _)| index).collect()
}

/// Refuses `examples` whose ids repeat, or skips all but the first with each id. They are on `lines`, if
/// they came from a file.
fn make_unique(
    file: &str,
    examples: &mut Vec<QaExample>,
    lines: &[usize],
    skipped: &Skipped,
) -> Result<()> {
    let repeats = find_repeats(examples.iter().map(QaExample::id));
    for &index in &repeats {
        let problem =
            Problem::RepeatedId { id: examples[index].id().to_owned(), repeats: repeats.len() };
        let error = match lines.get(index) {
            Some(&line) => Place::line(file, line).error(problem).in_record(),
            None => Place::file(file).error(problem),
        };
        skipped.skip_if_allowed::<()>(Err(error))?;
    }
    let mut is_kept = (0..).map(|index| repeats.binary_search(&index).is_err());
    examples.retain(|_| is_kept.next() == Some(true));
    Ok(())
}

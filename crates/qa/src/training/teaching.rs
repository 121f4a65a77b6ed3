//! Distilling a teacher's start and end logits.

use diptych_data::{QaDataset, QaExample};
use diptych_preprocessor::Preprocessor;
use diptych_trainer::{Description, Examples, Lesson, TaskContext, TaskError, Teachers};

use super::loss::TEACHER_PER_TOKEN;
use super::setup::Setup;
use crate::error::Result;
use crate::head::SpanHead;

/// The questions of `files` as one set for the teacher to label, unless there are none. Each is marked as
/// unanswerable, so that its windows get placeholders.
pub(super) fn unlabelled<'a>(
    files: impl Iterator<Item = &'a QaExample>,
) -> Result<Option<QaDataset>> {
    let examples = Vec::from_iter(files.enumerate().map(|(index, example)| {
        let blank = QaExample::new(index.to_string(), example.question(), example.context())
            .with_answers([]);
        example.title().into_iter().fold(blank, QaExample::with_title)
    }));
    Ok((!examples.is_empty())
        .then(|| QaDataset::new("the unlabelled questions", examples))
        .transpose()?)
}

/// The windows of the `labelled` questions and then of the `unlabelled` ones, each with the teachers' logits.
/// `setup_for` gives the student's settings with any preprocessor.
pub(super) fn taught_windows(
    teachers: &Teachers<SpanHead>,
    [labelled, unlabelled]: [Option<&QaDataset>; 2],
    labelled_windows: usize,
    setup_for: &dyn Fn(&Preprocessor) -> Result<Setup>,
    description: &mut Description,
    context: &TaskContext<'_>,
) -> Result<Examples, TaskError> {
    let windows_by = |preprocessor: &Preprocessor| -> Result<Examples, TaskError> {
        let (setup, options) = (setup_for(preprocessor)?, context.options());
        let parts =
            labelled.into_iter().chain(unlabelled).map(|dataset| setup.windows(dataset, options));
        Ok(Examples::collect(
            parts.collect::<Result<Vec<_>>>()?.iter().flat_map(Examples::iter),
            options,
        )?)
    };
    let lesson = Lesson {
        examples: windows_by(context.preprocessor())?,
        labelled: labelled_windows,
        retokenized: &windows_by,
        columns: vec![vec![0, 1]; teachers.configs.len()],
        per_token: TEACHER_PER_TOKEN,
    };
    teachers.teach(lesson, description, context)
}

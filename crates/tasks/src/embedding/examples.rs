//! Texts with their prompts as rows, and rows as training examples.

use diptych_preprocessor::{PackedRow, Preprocessor, with_prompt};
use diptych_rows::{Report, RowBuilder, Text};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{Examples, TrainingOptions};

use super::data::{Groups, Role};
use crate::error::Result;
use crate::files::collect_chunks;
use crate::model::{CHUNK_RECORDS, warn};

/// The texts of one example, each with its role.
pub(super) struct Row<'a> {
    pub texts: Vec<(&'a str, Role)>,
}

/// A preprocessor with the prompt of each role.
#[derive(Clone)]
pub(super) struct Prompted {
    by_role: [Preprocessor; 2],
    length: usize,
}

impl Prompted {
    /// `prompts` are those of a query and of a document, and rows have up to `length` tokens.
    pub fn new(preprocessor: &Preprocessor, prompts: [&str; 2], length: usize) -> Self {
        Self { by_role: prompts.map(|prompt| with_prompt(preprocessor, prompt)), length }
    }

    /// The rows of texts of one `role`, from the `file` if they have one. Their faults go to `report`.
    pub fn rows(
        &self,
        texts: &[Text<'_>],
        role: Role,
        file: Option<&str>,
        report: &mut Report,
    ) -> Result<Vec<PackedRow>> {
        let mut builder = RowBuilder::new(&self.by_role[role as usize], self.length, file);
        let rows = builder.truncated_rows(texts)?;
        report.extend(builder.report);
        Ok(rows)
    }

    /// Warns of the texts of `groups` that are cut or mostly unknown.
    pub fn warn_of(&self, groups: &Groups) -> Result<()> {
        let mut report = Report::default();
        for role in [Role::Query, Role::Document] {
            let texts = groups.distinct_texts().filter(|it| it.1 == role);
            for chunk in Vec::from_iter(texts.map(|(text, _, line)| Text::new(text, None, line)))
                .chunks(CHUNK_RECORDS)
            {
                self.rows(chunk, role, Some(&groups.name), &mut report)?;
            }
        }
        warn(&report);
        Ok(())
    }

    /// The examples of `rows`. `labels` gives the label of the row at an index, if the loss needs one.
    pub fn examples(
        &self,
        rows: &[Row<'_>],
        mut labels: impl FnMut(usize) -> Option<Label>,
        options: &TrainingOptions,
    ) -> Result<Examples> {
        let read = |(chunk, rows): (usize, &[Row<'_>])| {
            let mut by_role = Vec::new();
            for role in [Role::Query, Role::Document] {
                let texts = rows.iter().flat_map(|row| {
                    row.texts
                        .iter()
                        .filter(move |it| it.1 == role)
                        .map(|(text, _)| Text::new(text, None, 0))
                });
                by_role.push(
                    self.rows(&Vec::from_iter(texts), role, None, &mut Report::default())?
                        .into_iter(),
                );
            }
            let example = |(index, row): (usize, &Row<'_>)| {
                let sequences =
                    row.texts.iter().filter_map(|&(_, role)| by_role[role as usize].next());
                let mut sequences = sequences.map(|row| (row.word_ids, row.type_ids));
                let (word_ids, type_ids) = sequences.next().expect("a row has a text");
                let mut example = Example::new(
                    word_ids,
                    type_ids,
                    Vec::from_iter(labels(chunk * CHUNK_RECORDS + index)),
                );
                (example.second, example.further) = (sequences.next(), sequences.collect());
                example
            };
            Ok(rows.iter().enumerate().map(example).collect())
        };
        collect_chunks(rows.chunks(CHUNK_RECORDS).enumerate().map(read), options)
    }
}

//! From questions to labelled windows.

use diptych_data::{GoldAnswer, QaDataset};
use diptych_rows::questions::{LabelledWindows, same_paragraph};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{ContentDigest, Examples, Reader, TrainingOptions};
use rayon::prelude::*;
use serde_json::json;

use super::answer_lengths::AnswerLengths;
use super::findings::Findings;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// Changes whenever the same inputs would give other windows, labels or findings.
const VERSION: &str = "qa windows 2";
/// So many questions are tokenized at a time, on every core.
const CHUNK_QUESTIONS: usize = 512;

impl Setup {
    /// The labelled windows of `dataset`. Its faults are reported whether or not they were cached,
    /// and the limit on an answer's length is fitted to it.
    pub fn examples(
        &mut self,
        dataset: &QaDataset,
        training: &TrainingOptions,
    ) -> Result<(Examples, Findings)> {
        let reader = WindowReader { setup: self, dataset };
        let (examples, (findings, lengths)) = Examples::cached(&reader, training)?;
        findings.report(dataset.name())?;
        self.fit_answer_limit(dataset.name(), &lengths);
        Ok((examples, findings))
    }

    /// The labelled windows of the questions in `dataset` that have any, with no word of the others.
    pub fn windows(&self, dataset: &QaDataset, training: &TrainingOptions) -> Result<Examples> {
        let mut examples = Vec::new();
        WindowReader { setup: self, dataset }.read(&mut |example| {
            examples.push(Ok(example));
            Ok(())
        })?;
        Examples::collect(examples, training)
    }
}

struct WindowReader<'a> {
    setup: &'a Setup,
    dataset: &'a QaDataset,
}

/// Stands for all that a data set says, however its file is laid out or encoded. Saved jobs
/// record it, so it takes each answer's offset as the file has it.
pub(super) fn content_digest(dataset: &QaDataset) -> String {
    digest_with(dataset, GoldAnswer::written_start)
}

fn digest_with(dataset: &QaDataset, start: fn(&GoldAnswer) -> Option<i64>) -> String {
    let mut digest = ContentDigest::default();
    for example in dataset.examples() {
        let answers =
            Vec::from_iter(example.answers().iter().map(|answer| (answer.text(), start(answer))));
        let label = json!(example.is_labelled().then_some(answers)).to_string();
        for field in [
            example.id(),
            example.question(),
            example.title().unwrap_or_default(),
            example.context(),
            &label,
        ] {
            digest.add(field);
        }
    }
    digest.finish()
}

impl Reader for WindowReader<'_> {
    type Error = Error;
    type Findings = (Findings, AnswerLengths);

    fn identify(&self, digest: &mut ContentDigest) {
        let Setup { windowing, chosen, settings, .. } = self.setup;
        let Settings {
            max_seq_length, doc_stride, doc_overlap, max_query_length, use_title, ..
        } = settings;
        // A step that the caller chose is refused where the same default would shrink.
        let windows = json!([
            max_seq_length,
            doc_stride,
            chosen.doc_stride,
            doc_overlap,
            max_query_length,
            use_title,
            diptych_preprocessor::config_of(windowing.preprocessor()).split_special_tokens,
        ]);
        for field in [
            VERSION,
            windowing.preprocessor().fingerprint(),
            &windows.to_string(),
            &digest_with(self.dataset, GoldAnswer::start),
        ] {
            digest.add(field);
        }
    }

    fn read(
        &self,
        emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<Self::Findings> {
        let mut lengths = AnswerLengths::default();
        let (windowing, mut findings) = (&self.setup.windowing, Findings::default());
        for chunk in self.dataset.examples().chunks(CHUNK_QUESTIONS) {
            let paragraphs = chunk.par_chunk_by(same_paragraph);
            let windows: Vec<_> =
                paragraphs.flat_map_iter(|paragraph| windowing.paragraph(paragraph)).collect();
            for (example, windows) in chunk.iter().zip(windows) {
                let labelled = LabelledWindows::new(example, windows?);
                findings.add(example.id(), &labelled);
                labelled
                    .iter()
                    .flat_map(|kept| &kept.answer)
                    .for_each(|span| lengths.add(span.len()));
                for (row, positions) in labelled.iter().flat_map(|kept| kept.rows(windowing)) {
                    findings.windows += 1;
                    let labels = positions.map(Label::Index).into();
                    emit(Example::new(row.word_ids, row.type_ids, labels))?;
                }
            }
        }
        Ok((findings, lengths))
    }
}

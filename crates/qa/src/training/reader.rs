//! From questions to labelled windows.

use diptych_data::QaDataset;
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{ContentDigest, Reader};
use rayon::prelude::*;
use serde_json::json;

use super::findings::Findings;
use super::labelling::Paragraph;
use super::setup::Setup;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::windowing::Windowing;

/// Changes whenever the same inputs would give other windows, labels or findings.
const VERSION: &str = "qa windows 1";
/// So many questions are tokenized at a time, on every core.
const CHUNK_QUESTIONS: usize = 512;

pub(super) struct WindowReader<'a> {
    pub setup: &'a Setup,
    pub dataset: &'a QaDataset,
}

/// Stands for all that a data set says, however its file is laid out or encoded.
pub(super) fn content_digest(dataset: &QaDataset) -> String {
    let mut digest = ContentDigest::default();
    for example in dataset.examples() {
        let answers =
            Vec::from_iter(example.answers().iter().map(|answer| (answer.text(), answer.start())));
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
    type Findings = Findings;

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
            use_title
        ]);
        for field in [
            VERSION,
            windowing.preprocessor().fingerprint(),
            &windows.to_string(),
            &content_digest(self.dataset),
        ] {
            digest.add(field);
        }
    }

    fn read(
        &self,
        emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
    ) -> Result<Findings> {
        let windowing = &self.setup.windowing;
        let mut findings = Findings::default();
        for chunk in self.dataset.examples().chunks(CHUNK_QUESTIONS) {
            let paragraphs =
                chunk.par_chunk_by(|a, b| (a.context(), a.title()) == (b.context(), b.title()));
            let paragraphs: Vec<_> =
                paragraphs.map(|examples| Paragraph::label(windowing, examples)).collect();
            for paragraph in paragraphs {
                emit_paragraph(paragraph?, windowing, &mut findings, emit)?;
            }
        }
        Ok(findings)
    }
}

fn emit_paragraph(
    paragraph: Paragraph<'_>,
    windowing: &Windowing,
    findings: &mut Findings,
    emit: &mut dyn FnMut(Example) -> Result<(), diptych_trainer::Error>,
) -> Result<()> {
    for (example, labelled) in paragraph.questions {
        findings.questions += 1;
        let Ok(labelled) = labelled.map_err(|fault| findings.drop_question(example.id(), fault))
        else {
            continue;
        };
        labelled.faults.iter().for_each(|&fault| findings.note(example.id(), fault));
        findings.questions_used += 1;
        findings.unanswerable += usize::from(labelled.answer.is_none());
        for (row, positions) in labelled.windows(windowing, &paragraph.passage) {
            findings.windows += 1;
            emit(Example::new(row.word_ids, row.type_ids, positions.map(Label::Index).into()))?;
        }
    }
    Ok(())
}

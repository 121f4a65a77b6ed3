//! From questions to labelled windows.

use diptych_data::QaDataset;
use diptych_rows::questions::{LabelledWindows, Windowing, same_paragraph};
use diptych_trainer::step::{Example, Label};
use diptych_trainer::{ContentDigest, Reader};
use rayon::prelude::*;
use serde_json::json;

use super::findings::Findings;
use crate::error::{Error, Result};
use crate::settings::Settings;

/// Changes whenever the same inputs would give other windows, labels or findings.
const VERSION: &str = "qa windows 1";
/// So many questions are tokenized at a time, on every core.
const CHUNK_QUESTIONS: usize = 512;

pub(super) struct WindowReader<'a> {
    pub windowing: &'a Windowing,
    /// What the caller set.
    pub chosen: &'a Settings,
    /// Every setting, with the defaults spelled out.
    pub settings: &'a Settings,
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
        let Self { windowing, chosen, settings, .. } = self;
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
        let (windowing, mut findings) = (self.windowing, Findings::default());
        for chunk in self.dataset.examples().chunks(CHUNK_QUESTIONS) {
            let paragraphs = chunk.par_chunk_by(same_paragraph);
            let windows: Vec<_> =
                paragraphs.flat_map_iter(|paragraph| windowing.paragraph(paragraph)).collect();
            for (example, windows) in chunk.iter().zip(windows) {
                let labelled = LabelledWindows::new(example, windows?);
                findings.add(example.id(), &labelled);
                for (row, positions) in labelled.iter().flat_map(|kept| kept.rows(windowing)) {
                    findings.windows += 1;
                    let labels = positions.map(Label::Index).into();
                    emit(Example::new(row.word_ids, row.type_ids, labels))?;
                }
            }
        }
        Ok(findings)
    }
}

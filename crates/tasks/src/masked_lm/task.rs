//! Continued pre-training.

use std::path::{Path, PathBuf};

use diptych_artifact::MaskedLmConfig;
use diptych_data::{LabelledRecords, LabelledText};
use diptych_encoder::HeadedModel;
use diptych_preprocessor::PackedRow;
use diptych_trainer::step::Example;
use diptych_trainer::{
    ContentDigest, Evaluation, Examples, OnProgress, Prepared, Task, TaskContext, TaskError,
};
use serde_json::{Value, json};

use super::filler::{check_masks, for_each_place};
use super::masking::{Masking, targets};
use super::{MaskFiller, MaskedLmHead};
use crate::error::{Error, Result};
use crate::files::{
    CHUNK_RECORDS, Dataset, Files, TRAINING_LENGTH, Tally, collect_chunks, file_setters,
};
use crate::logits::{argmax, log_sum_exp};
use crate::metrics::{Scores, percent};
use crate::options::row_length;

/// The candidates that are written for each mask of a test file.
const TEST_CANDIDATES: usize = 5;
/// The dev rows that are masked and predicted at a time.
const DEV_CHUNK: usize = 64;

/// Predicting masked tokens of plain text, with other masks in every epoch.
///
/// Its score is the accuracy on the dev file, whose masks are always the same.
#[derive(Clone, Debug)]
#[must_use]
pub struct MaskedLmTask {
    files: Files,
    mask_ratio: f64,
}

impl MaskedLmTask {
    /// Trains on the texts in this file, which is streamed. A long text makes several examples.
    pub fn new(train: impl Into<PathBuf>) -> Self {
        Self { files: Files::new(train.into()), mask_ratio: 0.15 }
    }

    file_setters!();

    /// The share of tokens to predict: 0.15. Of those, 80% are masked, 10% replaced and 10% left.
    pub fn mask_ratio(self, mask_ratio: f64) -> Self {
        Self { mask_ratio, ..self }
    }

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<MaskedLmHead>> {
        let Self { files, mask_ratio } = self;
        Error::unless(
            *mask_ratio > 0.0 && *mask_ratio <= 1.0,
            "mask_ratio",
            mask_ratio,
            "above 0 and at most 1",
        )?;
        let (masking, trained) = (
            Masking::new(context.preprocessor(), *mask_ratio)?,
            context.trained_config::<MaskedLmHead>()?,
        );
        let usual =
            trained.as_ref().and_then(|config| config.max_seq_length).or(Some(TRAINING_LENGTH));
        let length =
            row_length(files.max_seq_length, usual, context.preprocessor(), context.backbone())?;
        let (activation, norm_epsilon) = trained.map_or(context.backbone().masked_lm, |config| {
            (config.activation, config.norm_epsilon)
        });
        let config = MaskedLmConfig {
            activation,
            norm_epsilon,
            mask_ratio: Some(*mask_ratio),
            max_seq_length: Some(length),
        };

        let mut test = files
            .test
            .as_ref()
            .map(|file| {
                Dataset::read(files.input(file), |input| {
                    LabelledRecords::open(input, &files.columns.clone().without_labels())
                })
            })
            .transpose()?;
        let mask = context.preprocessor().id_to_token(masking.mask).unwrap_or_default();
        test.iter_mut().try_for_each(|test| check_masks(test, &mask))?;
        let dev = files
            .dev
            .as_ref()
            .map(|file| self.read(file, &masking, length, context))
            .transpose()?;
        let (train, digest, findings) = self.read(&files.train, &masking, length, context)?;

        let digests = (digest, dev.as_ref().map(|(_, digest, _)| digest.clone()));
        let description =
            files.describe("mlm", digests, length, &json!({"mask_ratio": mask_ratio}));
        let masked = |examples: Examples, seed| {
            let masking = masking.clone();
            examples
                .varied(move |example, epoch, index| masking.apply(example, [seed, epoch, index]))
        };
        let mut prepared = Prepared::new(config, masked(train, context.seed()), length)
            .keep_trained_head(true)
            .described(description, findings);
        if let Some((dev, ..)) = dev {
            // Every job masks it alike, so that their scores compare.
            let dev = masked(dev, 0);
            prepared =
                prepared.dev(move |model, on_progress| Ok(evaluate(&model, &dev, on_progress)?));
        }
        if let Some(test) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                Ok(MaskFiller::new(model, None)?.write(&test, dir, TEST_CANDIDATES, on_progress)?)
            });
        }
        Ok(prepared)
    }

    /// A file's unmasked examples, the digest of its texts, and what `data_report.json` says of them.
    fn read(
        &self,
        file: &Path,
        masking: &Masking,
        length: usize,
        context: &TaskContext<'_>,
    ) -> Result<(Examples, String, Value)> {
        let (preprocessor, input) = (context.preprocessor(), self.files.input(file));
        let (name, layout) = (input.name().to_owned(), preprocessor.row_layout()?);
        let mut records =
            LabelledRecords::open(input, &self.files.columns.clone().without_labels())?.peekable();
        let (mut digest, mut tally, mut count, mut empty) =
            (ContentDigest::default(), Tally::default(), 0, 0);
        let mut read = |records: Vec<LabelledText>| {
            let texts = Vec::from_iter(
                records.iter().flat_map(|record| [&record.text].into_iter().chain(&record.text_b)),
            );
            let tokenized = preprocessor.tokenize(&texts)?;
            let (mut tokenized, mut examples) =
                (tokenized.iter().map(|text| text.ids()), Vec::new());
            for record in &records {
                digest.add(json!([record.text, record.text_b]).to_string());
                let segments = Vec::from_iter(
                    tokenized.by_ref().take(1 + usize::from(record.text_b.is_some())),
                );
                let mut rows = match segments[..] {
                    [ids] => ids
                        .chunks(length - layout.special_token_count(1))
                        .map(|ids| (layout.lay_out(&[ids]), 0))
                        .collect(),
                    _ => vec![preprocessor.pack_row(&segments, length)?],
                };
                rows.iter().for_each(|(row, dropped)| {
                    tally.add(preprocessor, &row.word_ids, *dropped > 0)
                });
                rows.retain(|(row, _)| row.word_ids.iter().any(|&id| masking.is_ordinary(id)));
                (count, empty) = (count + 1, empty + usize::from(rows.is_empty()));
                examples.extend(
                    rows.into_iter()
                        .map(|(row, _)| Example::new(row.word_ids, row.type_ids, Vec::new())),
                );
            }
            Ok(examples)
        };
        let chunks = std::iter::from_fn(|| {
            records.peek()?;
            Some(
                records
                    .by_ref()
                    .take(CHUNK_RECORDS)
                    .collect::<Result<_, _>>()
                    .map_err(Error::from)
                    .and_then(&mut read),
            )
        });
        let examples = collect_chunks(chunks, context)?;
        tally.report(&name, length);
        if examples.is_empty() {
            return Err(Error::file(
                &name,
                "it holds no token that the model knows",
                "check that this is the file that you meant",
            ));
        } else if empty > 0 {
            log::warn!(
                "{name}: {empty} of {count} texts have no token to predict, and are left out"
            );
        }
        let findings = json!({"records": count, "records_without_tokens": empty, "rows": examples.len(), "rows_cut": tally.cut});
        Ok((examples, digest.finish(), findings))
    }
}

impl Task for MaskedLmTask {
    type Head = MaskedLmHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<MaskedLmHead>, TaskError> {
        Ok(self.prepared(context)?)
    }
}

fn evaluate(
    model: &HeadedModel<MaskedLmHead>,
    dev: &Examples,
    on_progress: OnProgress<'_>,
) -> Result<Evaluation> {
    let (mut loss, mut correct, mut total) = (0.0, 0, 0);
    for (chunk, examples) in
        dev.batches(DEV_CHUNK, None, 0..dev.len().div_ceil(DEV_CHUNK) as u64)?.enumerate()
    {
        on_progress(chunk * DEV_CHUNK, dev.len());
        let examples = examples?;
        let mut gold = examples.iter().flat_map(targets).filter_map(|&id| usize::try_from(id).ok());
        let row = |example: &Example| {
            let places =
                (0..example.word_ids.len()).filter(|&place| targets(example)[place] >= 0).collect();
            (
                PackedRow {
                    word_ids: example.word_ids.clone(),
                    type_ids: example.type_ids.clone(),
                    segment_starts: Vec::new(),
                },
                places,
            )
        };
        for_each_place(model, examples.iter().map(row).collect(), |logits| {
            let gold = gold.next().expect("each place has a target");
            loss += log_sum_exp(logits) - f64::from(logits[gold]);
            correct += usize::from(argmax(logits) == gold);
            total += 1;
        })?;
    }
    on_progress(dev.len(), dev.len());
    let (accuracy, loss) = (percent(correct, total), loss / total as f64);
    // The perplexity would dwarf the other scores in the chart.
    let scores = Scores::default()
        .with("accuracy", accuracy)
        .with("loss", loss)
        .with("perplexity", loss.exp())
        .with("total", total);
    Ok(Evaluation::new("accuracy", accuracy)
        .with("loss", loss)
        .detailed(json!(scores), Value::Null))
}

//! Continued pre-training.

use diptych_artifact::MaskedLmConfig;
use diptych_data::{Columns, DataSource, Input, LabelledRecords, LabelledText};
use diptych_encoder::HeadedModel;
use diptych_preprocessor::{PackedRow, Preprocessor};
use diptych_report::Review;
use diptych_rows::{RowBuilder, Text};
use diptych_trainer::step::Example;
use diptych_trainer::{
    ContentDigest, Evaluation, Examples, OnProgress, Prepared, Task, TaskContext, TaskError,
    TrainingOptions, dev_data,
};
use serde_json::{Value, json};

use super::filler::{DEFAULT_CANDIDATES, MaskFiller, for_each_place, read_masked};
use super::head::MaskedLmHead;
use super::masking::{Masking, targets};
use crate::error::{Error, Result};
use crate::files::{Files, WRONG_FILE, collect_chunks, file_setters};
use crate::labelled::training_data;
use crate::metrics::{Assessment, Scores, percent};
use crate::model::{CHUNK_RECORDS, argmax, log_sum_exp, warn};

/// The dev rows that are masked and predicted at a time.
const DEV_CHUNK: usize = 64;
const USUAL_MASK_RATIO: f64 = 0.15;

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
    pub fn new(train: impl Into<DataSource>) -> Self {
        Self { files: Files::new(train.into()), mask_ratio: USUAL_MASK_RATIO }
    }

    file_setters!();

    /// The share of tokens to predict: 0.15. Of those, 80% are masked, 10% replaced and 10% left.
    pub fn mask_ratio(self, mask_ratio: f64) -> Self {
        Self { mask_ratio, ..self }
    }

    fn prepared(&self, context: &TaskContext<'_>) -> Result<Prepared<MaskedLmHead>> {
        let (files, mask_ratio) = (&self.files, self.mask_ratio);
        let is_valid = mask_ratio > 0.0 && mask_ratio <= 1.0;
        Error::unless(is_valid, "mask_ratio", mask_ratio, "above 0 and at most 1")?;
        let masking = Masking::new(context.preprocessor(), mask_ratio)?;
        let trained = context.trained_config::<MaskedLmHead>()?;
        let length =
            files.length(trained.as_ref().and_then(|config| config.max_seq_length), context)?;
        let (activation, norm_epsilon) = trained.map_or(context.backbone().masked_lm, |config| {
            (config.activation, config.norm_epsilon)
        });

        let mask = context.preprocessor().id_to_token(masking.mask).unwrap_or_default();
        let test = files.open(&files.test, |input| read_masked(input, &files.columns, &mask))?;
        let (preprocessor, options) = (context.preprocessor(), context.options());
        let read = |input| read(input, &files.columns, (&masking, length), preprocessor, options);
        let dev = files.open(&files.dev, read)?;
        let (mut train, digest, mut findings, columns) = read(files.input(&files.train))?;
        let (mut dev, dev_digest) = dev.map(|(examples, digest, ..)| (examples, digest)).unzip();
        if files.dev_share.is_some() {
            let chosen = files
                .dev_mask(keys_of(&train)?.into_iter().map(|key| (key, 0)), context)?
                .unwrap_or_default();
            let part = |is_dev| {
                let rows = train.iter().zip(&chosen).filter(|&(_, &chosen)| chosen == is_dev);
                Examples::collect(rows.map(|(row, _)| row), options)
            };
            (train, dev) = (part(false)?, Some(part(true)?));
        } else if let Some((dev, file)) = dev.as_ref().zip(files.dev.as_ref()) {
            let names = [&files.train, file].map(|file| file.input().name().to_owned());
            let rows =
                keys_of(dev)?.into_iter().zip(1..).map(|(key, row)| (key, format!("row {row}")));
            if let count @ 1.. =
                dev_data::count_overlap(keys_of(&train)?, rows, [&names[0], &names[1]])
            {
                findings["also_in_dev"] = count.into();
            }
        }
        let config = MaskedLmConfig {
            activation,
            norm_epsilon,
            mask_ratio: Some(mask_ratio),
            max_seq_length: Some(length),
            data: training_data(&columns),
        };

        let digests = (digest, dev_digest);
        let description =
            files.describe("mlm", digests, length, &json!({"mask_ratio": mask_ratio}));
        let masked = |examples, seed| masked(examples, &masking, seed);
        let mut prepared = Prepared::new(config, masked(train, context.seed()), length)
            .keep_trained_head(true)
            .described(description, findings);
        if let Some(dev) = dev {
            // Every job masks it alike, so that their scores compare.
            let dev = masked(dev, 0);
            prepared = prepared.dev(move |model, on_progress| {
                let scores = score(&model, &dev, on_progress)?;
                let [accuracy, loss] =
                    ["accuracy", "loss"].map(|name| scores.get(name).unwrap_or(f64::NAN));
                // The perplexity would dwarf the other scores in the chart.
                Ok(Evaluation::new("accuracy", accuracy)
                    .with("loss", loss)
                    .detailed(json!(scores), Value::Null))
            });
        }
        if let Some(test) = test {
            prepared = prepared.test(move |model, dir, on_progress| {
                Ok(MaskFiller::new(model, None)?.write(
                    &test,
                    dir,
                    DEFAULT_CANDIDATES,
                    on_progress,
                )?)
            });
        }
        Ok(prepared)
    }
}

impl MaskFiller {
    /// Scores the head on a file of plain texts, which are masked as a job's dev data is.
    pub(crate) fn assess(
        &self,
        input: Input,
        columns: &Columns,
        on_progress: OnProgress<'_>,
    ) -> Result<Assessment> {
        let (model, options) = (self.model(), TrainingOptions::new());
        let ratio = model.head().config.mask_ratio.unwrap_or(USUAL_MASK_RATIO);
        let masking = Masking::new(model.preprocessor(), ratio)?;
        let (examples, ..) =
            read(input, columns, (&masking, self.row_length()), model.preprocessor(), &options)?;
        Ok(Assessment {
            scores: score(model, &masked(examples, &masking, 0), on_progress)?,
            review: Review::default(),
        })
    }
}

/// The examples, with masks that follow from `seed` and change with the epoch.
fn masked(examples: Examples, masking: &Masking, seed: u64) -> Examples {
    let masking = masking.clone();
    examples.varied(move |example, epoch, index| masking.apply(example, [seed, epoch, index]))
}

/// A key of each example's tokens.
fn keys_of(examples: &Examples) -> Result<Vec<u64>> {
    examples
        .iter()
        .map(|example| {
            Ok(ContentDigest::key_of(example?.word_ids.iter().map(|id| id.to_le_bytes())))
        })
        .collect()
}

/// A file's unmasked examples, the digest of its texts, what `data_report.json` says of them,
/// and the columns that were chosen.
fn read(
    input: Input,
    columns: &Columns,
    (masking, length): (&Masking, usize),
    preprocessor: &Preprocessor,
    options: &TrainingOptions,
) -> Result<(Examples, String, Value, Columns)> {
    let name = input.name().to_owned();
    let mut records = LabelledRecords::open(input, &columns.clone().without_labels())?;
    let mut builder = RowBuilder::new(preprocessor, length, Some(&name));
    let (mut digest, mut empty) = (ContentDigest::default(), 0);
    let mut read = |records: Vec<LabelledText>| {
        let (texts, mut examples) = (Vec::from_iter(records.iter().map(Text::from)), Vec::new());
        for (record, mut rows) in records.iter().zip(builder.continued_rows(&texts)?) {
            digest.add(json!([record.text, record.text_b]).to_string());
            rows.retain(|row| row.word_ids.iter().any(|&id| masking.is_ordinary(id)));
            empty += usize::from(rows.is_empty());
            let example = |row: PackedRow| Example::new(row.word_ids, row.type_ids, Vec::new());
            examples.extend(rows.into_iter().map(example));
        }
        Ok(examples)
    };
    let chunks = std::iter::from_fn(|| {
        match records.by_ref().take(CHUNK_RECORDS).collect::<Result<Vec<_>, _>>() {
            Ok(chunk) => (!chunk.is_empty()).then(|| read(chunk)),
            Err(error) => Some(Err(error.into())),
        }
    });
    let examples = collect_chunks(chunks, options)?;
    warn(&builder.report);
    let count = builder.report.total;
    if examples.is_empty() {
        return Err(Error::file(&name, "it holds no token that the model knows", WRONG_FILE));
    } else if empty > 0 {
        log::warn!("{name}: {empty} of {count} texts have no token to predict, and are left out");
    }
    let findings = json!({
        "records": count,
        "records_without_tokens": empty,
        "rows": examples.len(),
        "rows_cut": builder.report.rows_cut(),
    });
    Ok((examples, digest.finish(), findings, records.chosen_columns()))
}

impl Task for MaskedLmTask {
    type Head = MaskedLmHead;

    fn prepare(&self, context: &TaskContext<'_>) -> Result<Prepared<MaskedLmHead>, TaskError> {
        diptych_trainer::register_error_kind(Error::kind);
        Ok(self.prepared(context)?)
    }
}

fn score(
    model: &HeadedModel<MaskedLmHead>,
    dev: &Examples,
    on_progress: OnProgress<'_>,
) -> Result<Scores> {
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
            let (word_ids, type_ids) = (example.word_ids.clone(), example.type_ids.clone());
            (PackedRow { word_ids, type_ids, segment_starts: Vec::new() }, places)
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
    Ok(Scores::default()
        .with("accuracy", accuracy)
        .with("loss", loss)
        .with("perplexity", loss.exp())
        .with("total", total))
}

//! What the heads share in running a model: the length of its rows, and its logits.

use diptych_encoder::{BackboneSpec, Head, HeadedModel};
use diptych_ops::Matrix;
use diptych_preprocessor::{PackedRow, Preprocessor, row_layout};
use diptych_rows::Report;

use crate::error::{Error, Result};

/// The number of records that are tokenized, and predicted, at a time.
pub(crate) const CHUNK_RECORDS: usize = 512;

/// The length of a row: as `chosen`, or else `usual` or the model's limit, whichever is less.
pub(crate) fn row_length(
    chosen: Option<usize>,
    usual: Option<usize>,
    preprocessor: &Preprocessor,
    backbone: &BackboneSpec,
) -> Result<usize> {
    let limit = backbone.max_seq_length.min(preprocessor.max_seq_length());
    let length = chosen.unwrap_or(usual.unwrap_or(limit).min(limit));
    // Room for a token of each of two texts.
    let least = row_layout(preprocessor)?.special_token_count(2) + 2;
    Error::unless(
        (least..=limit).contains(&length),
        "max_seq_length",
        length,
        format!("{least} to {limit}, the model's limit"),
    )?;
    Ok(length)
}

/// Warns of the texts that were cut or are mostly unknown.
pub(crate) fn warn(report: &Report) {
    report.warn("texts", "max_seq_length");
}

/// The head's logits for `rows`, if all are finite.
pub(crate) fn logits<'r, H: Head>(
    model: &HeadedModel<H>,
    rows: impl IntoIterator<Item = &'r PackedRow>,
) -> Result<Matrix> {
    let ids = Vec::from_iter(rows.into_iter().map(|row| (&row.word_ids, &row.type_ids)));
    let logits = model.run_rows(&ids)?.remove(0);
    if logits.values.iter().all(|logit| logit.is_finite()) {
        Ok(logits)
    } else {
        Err(Error::NonFiniteLogits)
    }
}

pub(crate) fn softmax(logits: &[f32]) -> Vec<f32> {
    let total = log_sum_exp(logits);
    logits.iter().map(|&logit| (f64::from(logit) - total).exp() as f32).collect()
}

pub(crate) fn log_sum_exp(logits: &[f32]) -> f64 {
    let best = logits[argmax(logits)];
    f64::from(best) + logits.iter().map(|&logit| f64::from((logit - best).exp())).sum::<f64>().ln()
}

/// The first of the largest.
pub(crate) fn argmax<T: PartialOrd>(values: &[T]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

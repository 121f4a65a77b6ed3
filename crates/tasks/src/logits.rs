//! Getting a head's logits, and reading them.

use diptych_encoder::{Head, HeadedModel};
use diptych_ops::Matrix;
use diptych_preprocessor::PackedRow;

use crate::error::{Error, Result};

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
